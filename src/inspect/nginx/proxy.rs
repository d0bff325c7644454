//! A request that nginx passes to one of its own servers, and the reply on its way back.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::client::set_target;
use super::directive::Directive;
use super::error::Result;
use super::phases::set_real_address;
use super::refusal::{CLOSE, Response, error_page, names_retry_after};
use super::request::{End, Files, Request, Step};
use super::scope::{Scope, form};
use super::servers::{self, Endpoint, Listener, Servers};
use super::value::Value;
use super::variables::Variables;

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'?').add(b'#');

/// A `proxy_pass` or its like, taken apart.
pub struct Pass<'a> {
    pub line: &'a Directive,
    /// The start of its module's directives, such as `proxy` or `grpc`.
    pub module: &'a str,
    pub group: Option<&'a Directive>,
    host: Value,
    path: &'a str,
    is_tls: bool,
}

impl<'a> Pass<'a> {
    /// Nothing for a script.
    pub fn read(
        request: &mut Request<'a>,
        line: &'a Directive,
        servers: &Servers<'a>,
    ) -> Option<Self> {
        let module = line.name.strip_suffix("_pass")?;
        let (scheme, address) = line.arg(0).split_once("://").unwrap_or(("", line.arg(0)));
        let path_at = match address.strip_prefix("unix:") {
            Some(socket) => socket.find(':').map(|colon| "unix::".len() + colon),
            None => ["/", "$request_uri", "$uri"].iter().filter_map(|it| address.find(it)).min(),
        };
        let (host, path) = address.split_at(path_at.unwrap_or(address.len()));
        // A variable may hold the whole URL.
        let host = request.variables.expand(host).map(|text| {
            let host = text.split_once("://").map_or(text, |(_, rest)| rest);
            if host.starts_with("unix:") { host } else { host.trim_end_matches('/') }.into()
        });
        let group = host.text().and_then(|name| servers.upstream(name));
        Some(Self { line, module, group, host, path, is_tls: scheme.ends_with('s') })
    }

    pub fn settings(&self, scope: &Scope<'a>, name: &str) -> Vec<&'a Directive> {
        scope.inherited(&format!("{}_{name}", self.module))
    }

    /// The group's servers that are not marked `down`.
    pub fn live(&self) -> Vec<&'a Directive> {
        let all = self.group.iter().flat_map(|group| group.all("server"));
        all.filter(|server| !server.has("down")).collect()
    }

    /// Those that take requests while all is well: the backups, if there is no other.
    pub fn members(&self) -> Vec<&'a Directive> {
        let (backups, primary): (Vec<_>, _) =
            self.live().into_iter().partition(|it| it.has("backup"));
        if primary.is_empty() { backups } else { primary }
    }

    /// Where it may connect. Only HTTP can reach a `server` block.
    pub fn endpoints(&self) -> Vec<Endpoint<'_>> {
        let port = if self.is_tls { "443" } else { "80" };
        match self.group {
            _ if !matches!(self.module, "proxy" | "grpc") => Vec::new(),
            Some(_) => self.members().iter().map(|it| Endpoint::parse(it.arg(0), "80")).collect(),
            None => Vec::from_iter(self.host.text().map(|it| Endpoint::parse(it, port))),
        }
    }

    /// The request that arrives at one of `listeners`.
    pub fn forward(
        &self,
        request: &mut Request<'a>,
        listeners: &[Listener<'a>],
    ) -> Result<Request<'a>> {
        let http = request.scope.http();
        let mut variables = request.variables.forwarded();
        request.variables.set("proxy_host", self.host.clone());
        variables.set("http_host", self.host.clone());
        for line in self.settings(&request.scope, "set_header") {
            let name = format!("http_{}", line.arg(0).replace('-', "_"));
            // nginx drops a header that has an underscore, unless told otherwise.
            if !line.arg(0).contains('_')
                || http.first("underscores_in_headers").is_some_and(|it| it.has("on"))
            {
                variables.set(&name, request.variables.expand(line.arg(1)));
            }
        }
        let first = |name| self.settings(&request.scope, name).first().map(|line| line.arg(0));
        let method = first("method").unwrap_or("$request_method");
        let peer =
            first("bind").filter(|it| *it != "off").unwrap_or(listeners[0].endpoint.local_peer());
        variables.set("request_method", request.variables.expand(method));
        variables.set("remote_addr", request.variables.expand(peer));
        variables.set("proxy_protocol_addr", "");
        variables.set("scheme", if self.is_tls { "https" } else { "http" });
        variables.set("server_name", "");
        let (host, regexes) = (variables.get("host"), &variables.definitions.regexes);
        let named = match listeners {
            [_] => None,
            _ => servers::named(listeners, host.known(self.line)?, regexes),
        };
        let listener = named.or(servers::default(listeners)).expect("there are listeners");
        set_target(&mut variables, self.target(request), &listener, http);
        let mut forwarded = arrive(http, &listener, variables, request.files.clone());
        forwarded.is_refused = request.is_refused;
        Ok(forwarded)
    }

    /// The path and arguments that the upstream is asked for, as in `ngx_http_proxy_create_request`.
    fn target(&self, request: &mut Request<'a>) -> Value {
        if self.line.arg(0).contains('$') && !self.path.is_empty() {
            return request.variables.expand(self.path);
        }
        if self.path.is_empty() && !request.path_changed {
            return request.variables.get("request_uri");
        }
        let replaces = request.path_fits_location && !self.path.is_empty();
        let prefix = request.scope.location().filter(|_| replaces).map_or(0, |it| form(it).1.len());
        let path = request.variables.get("uri").map(|uri| {
            let rest = utf8_percent_encode(uri.get(prefix..).unwrap_or_default(), ESCAPED);
            format!("{}{rest}", if replaces { self.path } else { "" }).into()
        });
        path.followed_by(request.variables.expand("$is_args$args"))
    }

    /// What nginx does with its upstream's reply.
    pub fn receive(&self, request: &mut Request<'a>, reply: Response) -> Step<'a> {
        let Response { status, retry_after } = reply;
        request.variables.contact_upstream();
        request.variables.set("upstream_status", status.to_string());
        let name = "upstream_http_retry_after";
        let ends = retry_after.map(|(least, most)| [least, most].map(|it| it.to_string()));
        request.variables.set(name, Value::one_of(name, ends.unwrap_or_default().into()));
        request.raised = None;
        let has_page = status >= 300 && error_page(&request.scope, status).is_some();
        match status {
            CLOSE => Step::Error(502),
            _ if has_page && self.intercepts(&request.scope).is_some() => Step::Error(status),
            _ => {
                request.upstream_hint =
                    retry_after.filter(|_| self.hides_retry_after(&request.scope).is_none());
                Step::End(End::Send(status))
            }
        }
    }

    fn intercepts(&self, scope: &Scope<'a>) -> Option<&'a Directive> {
        self.settings(scope, "intercept_errors").into_iter().find(|line| line.has("on"))
    }

    fn hides_retry_after(&self, scope: &Scope<'a>) -> Option<&'a Directive> {
        let naming = |name| self.settings(scope, name).into_iter().find(names_retry_after);
        naming("hide_header").filter(|_| naming("pass_header").is_none())
    }

    /// The directives that keep the Retry-After of an upstream's refusal from clients.
    pub fn dropping_retry_after(&self, scope: &Scope<'a>) -> Vec<&'a Directive> {
        let has_page = [429, 503].iter().any(|status| error_page(scope, *status).is_some());
        let intercepts = self.intercepts(scope).filter(|_| has_page);
        self.hides_retry_after(scope).into_iter().chain(intercepts).collect()
    }
}

/// A request as it reaches a server.
pub fn arrive<'a>(
    http: &'a Directive,
    listener: &Listener<'a>,
    mut variables: Variables<'a>,
    files: Files<'a>,
) -> Request<'a> {
    let server = listener.server;
    let first_name = servers::names(server).next().unwrap_or_default();
    variables.set("server_name", first_name.trim_start_matches('.').to_lowercase());
    variables.set("server_port", listener.endpoint.port);
    let (peer, host) = (variables.get("remote_addr"), variables.get("host"));
    variables.set("realip_remote_addr", peer);
    match host.text().and_then(|name| servers::rank(server, name, &variables.definitions.regexes)) {
        Some((_, captures)) => variables.capture(&captures, &host),
        None => server.all("server_name").for_each(|line| variables.capture_unknown(line, "host")),
    }
    let mut request = Request::new(Scope::of_server(http, server), variables, files);
    set_real_address(&mut request);
    request
}
