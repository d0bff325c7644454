//! What each kind of request sends to a real server, and what it takes for a success.

use std::ops::RangeInclusive;
use std::sync::Arc;

use http::HeaderName;

use super::capture::Capture;
use super::identity::Identity;
use super::replay;
use super::values::{Captured, Rows, Source, Values};
use crate::engine::live::http::{
    EVENT_STREAM, Gap, IDEMPOTENCY_KEY, MessageTemplate, Request, RequestTemplate, Site, Target,
    number_of,
};
use crate::scenario::keys::capture::CaptureSpec;
use crate::scenario::keys::http::HttpSpec;
use crate::scenario::{Protocol, StreamSpec, Variant};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RouteError(String);

/// One kind of request.
pub struct Route {
    pub kind: String,
    template: RequestTemplate,
    /// Whether every attempt sends just `request`.
    pub is_fixed: bool,
    pub request: Request,
    /// Whether it has an `Idempotency-Key` of the user's, and a `Cookie`.
    pub has_key: bool,
    pub has_cookies: bool,
    pub follows_redirects: bool,
    pub success: Option<Vec<RangeInclusive<u16>>>,
    pub captures: Vec<Capture>,
    /// Only the handshake of a connected group has these two.
    pub stream: Option<StreamSpec>,
    messages: Vec<MessageTemplate>,
}

/// The attempt that a template is filled in for. The numbers count from 1.
pub struct Filling {
    /// Among all clients.
    pub client: u32,
    pub call: u64,
    pub attempt: u32,
    pub captured: Option<Captured>,
}

pub struct Routes {
    /// By kind, and then the handshakes.
    routes: Vec<Route>,
    /// By group, its handshake's place among them.
    handshakes: Vec<Option<usize>>,
    /// All that templates use or replies give.
    pub names: Vec<String>,
    sources: Vec<Option<Source>>,
    values: Arc<Values>,
    pub site: Site,
    /// Whether the scenario names its kinds.
    pub are_named: bool,
}

impl Route {
    pub fn new(
        kind: &str,
        target: &Target,
        spec: &HttpSpec,
        names: &mut Vec<String>,
    ) -> Result<Self, String> {
        let parts = target.parts.for_kind(spec);
        let template = RequestTemplate::new(&parts, names).map_err(|why| why.to_string())?;
        let capture = |(name, spec): &(String, CaptureSpec)| {
            Capture::new(name, number_of(name.clone(), names), spec)
        };
        let has_gaps = template.gaps().next().is_some();
        Ok(Self {
            kind: kind.into(),
            is_fixed: !has_gaps,
            request: template.fill(|_, _| {}).reusable(),
            template,
            stream: None,
            messages: Vec::new(),
            has_key: parts.reserves(&HeaderName::from_static(IDEMPOTENCY_KEY)),
            has_cookies: parts.reserves(&http::header::COOKIE),
            follows_redirects: spec.follow_redirects.unwrap_or(target.follows_redirects),
            success: spec.success.clone(),
            captures: spec.capture.iter().map(capture).collect(),
        })
    }

    fn of_handshake(
        kind: &str,
        target: &Target,
        mut spec: HttpSpec,
        stream: StreamSpec,
        names: &mut Vec<String>,
    ) -> Result<Self, String> {
        if target.http2 {
            return Err("connected clients speak HTTP/1.1. Leave out --http2".into());
        }
        if !spec.capture.is_empty() || spec.success.is_some() {
            return Err("a handshake has no `capture` and no `success`. Use `ready`".into());
        }
        spec.path = spec.path.or_else(|| stream.path.clone());
        if stream.protocol == Protocol::Sse {
            spec.headers.insert(0, (http::header::ACCEPT, EVENT_STREAM.to_string().into()));
        }
        let messages = stream.send.iter().map(|text| MessageTemplate::new(text.expose(), names));
        let messages = messages.collect::<Result<_, _>>().map_err(|why| why.to_string())?;
        Ok(Self { stream: Some(stream), messages, ..Self::new(kind, target, &spec, names)? })
    }

    fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.template.gaps().chain(self.messages.iter().flat_map(MessageTemplate::gaps))
    }
}

impl Routes {
    /// The built-in server is told a request's kind, and needs no more.
    pub fn new(
        target: &Target,
        variant: &Variant,
        identity: &Identity,
    ) -> Result<Self, RouteError> {
        let (mut routes, mut names, plain) = (Vec::new(), Vec::new(), HttpSpec::default());
        for (kind, spec) in variant.settings().kinds.iter().zip(variant.http.iter()) {
            let spec = if identity.built_in { &plain } else { spec };
            let taken = spec.headers.iter().find(|it| Some(&it.0) == identity.header.as_ref());
            let route = match taken {
                Some((name, _)) => Err(format!("its header {name} is also --client-header")),
                None => Route::new(&kind.name, target, spec, &mut names),
            };
            routes.push(route.map_err(|why| in_kind(variant, &kind.name, &why))?);
        }
        let mut handshakes = Vec::new();
        for (group, stream) in variant.settings().groups.iter().zip(variant.streams.iter()) {
            handshakes.push(stream.as_ref().map(|_| routes.len()));
            let Some((kind, stream)) = group.handshake_kind().zip(stream.clone()) else { continue };
            let name = &variant.settings().kinds[usize::from(kind)].name;
            let (spec, stream) = match identity.built_in {
                true => (
                    plain.clone(),
                    StreamSpec { path: None, send: Vec::new(), ready: None, ..stream },
                ),
                false => (variant.http[usize::from(kind)].clone(), stream),
            };
            let route = Route::of_handshake(name, target, spec, stream, &mut names);
            routes.push(route.map_err(|why| in_kind(variant, name, &why))?);
        }
        if !identity.built_in && variant.settings().groups.iter().any(replay::has_paths) {
            routes.iter_mut().for_each(|route| route.is_fixed = false);
        }
        let gaps: Vec<Gap> = routes.iter().flat_map(Route::gaps).collect();
        for capture in routes.iter_mut().flat_map(|route| &mut route.captures) {
            let own = gaps.iter().filter(|gap| gap.name == capture.number);
            capture.encodings = own.map(|gap| gap.encoding).collect();
        }
        let are_named = variant.tree.get("requests").is_some_and(|it| !it.entries().is_empty());
        let (sources, values, site) = (Vec::new(), Arc::default(), target.parts.site());
        let mut all = Self { routes, handshakes, names, sources, values, site, are_named };
        all.use_values(&identity.values);
        Ok(all)
    }

    pub fn use_values(&mut self, values: &Arc<Values>) {
        self.sources = self.names.iter().map(|name| values.source(name)).collect();
        self.values = Arc::clone(values);
    }

    #[inline]
    pub fn of(&self, kind: u8) -> &Route {
        &self.routes[usize::from(kind)]
    }

    /// The names that have a value whose `/` is sent as `%2F`.
    pub fn with_encoded_slashes(&self) -> impl Iterator<Item = &str> {
        let in_path = |gap: &Gap| gap.encoding.encodes_slash("a/b");
        self.routes.iter().flat_map(Route::gaps).filter(in_path).filter_map(|gap| {
            let name = self.names[gap.name].as_str();
            self.values.any(name, |value| gap.encoding.encodes_slash(value)).then_some(name)
        })
    }

    pub fn handshake(&self, group: u8) -> &Route {
        &self.routes[self.handshakes[usize::from(group)].expect("the group is connected")]
    }

    pub fn is_captured(&self, name: &str) -> bool {
        self.routes.iter().flat_map(|route| &route.captures).any(|capture| capture.name == name)
    }

    /// Whether any request has a `{{NAME}}`.
    pub fn has_templates(&self) -> bool {
        self.routes.iter().any(|route| route.gaps().next().is_some())
    }

    /// Makes sure that each gap will have a value that fits it, whichever way a client comes to it.
    pub fn check(&self, variant: &Variant) -> Result<(), RouteError> {
        for (group, spec) in variant.settings().groups.iter().enumerate() {
            replay::check(spec).map_err(RouteError)?;
            for (number, name) in self.names.iter().enumerate() {
                let unset = self.first_unset(variant, group, number);
                let Some(route) = unset.filter(|_| self.sources[number].is_none()) else {
                    continue;
                };
                let why = match self.routes.iter().find(|route| captures(route, number)) {
                    Some(Route { kind, .. }) => format!(
                        "a client of `{}` may need `{{{{{name}}}}}` before `{kind}` has captured it. \
                         Give the group first_request = \"{kind}\", or lead here with `then`",
                        spec.name
                    ),
                    None => format!(
                        "`{{{{{name}}}}}` has no value. Give it a column of --data, \
                         --var {name}=VALUE, or a `capture`"
                    ),
                };
                return Err(in_kind(variant, &route.kind, &why));
            }
        }
        for route in &self.routes {
            let mut checks =
                route.gaps().map(|it| self.values.check(&self.names[it.name], it.encoding));
            checks.try_for_each(|checked| {
                checked.map_err(|why| in_kind(variant, &route.kind, &why))
            })?;
        }
        Ok(())
    }

    /// A route that uses a name, and that a client of the group can reach without capturing it.
    fn first_unset(&self, variant: &Variant, group: usize, name: usize) -> Option<&Route> {
        let phases = || variant.timeline.settings();
        let drawn = || phases().flat_map(|it| &it.groups[group].mix).map(|share| share.0);
        let first = variant.settings().groups[group].first_kind;
        let mut reached = first.map_or_else(|| drawn().collect(), |first| vec![first]);
        let handshake = self.handshakes[group].map(|place| &self.routes[place]);
        if handshake.is_some_and(|route| route.gaps().any(|gap| gap.name == name)) {
            return handshake;
        }
        let mut seen = vec![false; self.routes.len()];
        while let Some(kind) = reached.pop().map(usize::from) {
            let route = &self.routes[kind];
            if route.gaps().any(|gap| gap.name == name) {
                return Some(route);
            }
            if !std::mem::replace(&mut seen[kind], true) && !captures(route, name) {
                let next = || phases().map(|it| it.kinds[kind].then);
                reached.extend(next().flatten());
                reached.extend(next().any(|it| it.is_none()).then(drawn).into_iter().flatten());
            }
        }
        None
    }

    pub fn fill(&self, kind: u8, filling: &Filling) -> Request {
        self.of(kind).template.fill(self.writer(filling))
    }

    /// The request, and the messages to send once it has opened.
    pub fn fill_handshake(&self, group: u8, filling: &Filling) -> (Request, Vec<String>) {
        let (route, write) = (self.handshake(group), self.writer(filling));
        (route.template.fill(&write), route.messages.iter().map(|it| it.fill(&write)).collect())
    }

    /// Puts one attempt's values in their gaps.
    #[inline]
    fn writer(&self, filling: &Filling) -> impl Fn(Gap, &mut Vec<u8>) {
        let row = match self.values.rows {
            Rows::Client => filling.client - 1,
            Rows::Call => (filling.call - 1) as u32,
        };
        move |Gap { name, encoding }, out| {
            let mut digits = itoa::Buffer::new();
            let captured = filling.captured.as_ref().and_then(|all| all[name].as_ref());
            let value = match (captured, self.sources[name], &self.values.data) {
                (Some(captured), ..) => captured.expose(),
                (_, Some(Source::Column(at)), Some(data)) => data.value(row, at),
                (_, Some(Source::Var(at)), _) => self.values.vars[at].1.expose(),
                (_, Some(Source::Client), _) => digits.format(filling.client),
                (_, Some(Source::Call), _) => digits.format(filling.call),
                (_, Some(Source::Attempt), _) => digits.format(filling.attempt),
                _ => unreachable!("`check` has found a value for every gap"),
            };
            encoding.write(value, out);
        }
    }
}

fn captures(route: &Route, name: usize) -> bool {
    route.captures.iter().any(|capture| capture.number == name)
}

fn in_kind(variant: &Variant, kind: &str, why: &str) -> RouteError {
    RouteError(match variant.tree.get("requests").and_then(|kinds| kinds.get(kind)) {
        Some(_) => format!("request `{kind}`: {why}"),
        None => format!("the request: {why}"),
    })
}
