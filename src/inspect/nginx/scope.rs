//! The blocks around a request, and nginx's rules for finding them and inheriting from them.

use super::directive::Directive;
use super::error::Result;
use super::regex::{Captures, Case, Regexes};

/// `http`, a server, then locations, outermost first.
#[derive(Clone, Debug)]
pub struct Scope<'a>(Vec<&'a Directive>);

impl<'a> Scope<'a> {
    pub fn of_server(http: &'a Directive, server: &'a Directive) -> Self {
        Self(vec![http, server])
    }

    pub fn blocks(&self) -> &[&'a Directive] {
        &self.0
    }

    pub fn http(&self) -> &'a Directive {
        self.0[0]
    }

    pub fn server(&self) -> &'a Directive {
        self.0[1]
    }

    pub fn innermost(&self) -> &'a Directive {
        self.0[self.0.len() - 1]
    }

    pub fn location(&self) -> Option<&'a Directive> {
        self.0.iter().copied().rfind(|block| block.name == "location")
    }

    pub fn at_server(&self) -> Self {
        Self(self.0[..2].to_vec())
    }

    /// Without the `if` or `limit_except` that the request may be in.
    pub fn at_location(&self) -> Self {
        let depth = self.0.iter().rposition(|block| block.name == "location").unwrap_or(1);
        Self(self.0[..=depth].to_vec())
    }

    pub fn inside(&self, block: &'a Directive) -> Self {
        Self([&self.0[..], &[block]].concat())
    }

    /// The lines in force: one in an inner block replaces all outer ones.
    pub fn inherited(&self, name: &str) -> Vec<&'a Directive> {
        self.levels(name).next().unwrap_or_default()
    }

    /// The outer lines that those in force have replaced.
    pub fn replaced(&self, name: &str) -> Vec<&'a Directive> {
        self.levels(name).skip(1).flatten().collect()
    }

    pub fn setting(&self, name: &str) -> Option<&'a Directive> {
        self.0.iter().rev().find_map(|block| block.first(name))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.setting(name).is_some_and(|line| line.has("on"))
    }

    fn levels(&self, name: &str) -> impl Iterator<Item = Vec<&'a Directive>> {
        let lines = move |block: &&'a Directive| block.all(name).collect::<Vec<_>>();
        self.0.iter().rev().map(lines).filter(|lines| !lines.is_empty())
    }

    /// Every location within, at any depth.
    pub fn locations(&self) -> Vec<Self> {
        let with_nested = |location| {
            let scope = self.inside(location);
            let nested = scope.locations();
            [scope].into_iter().chain(nested)
        };
        self.innermost().all("location").flat_map(with_nested).collect()
    }

    /// Whether a limit is in force here, or anywhere within.
    pub fn has_limits(&self) -> bool {
        let is_limited =
            |scope: &Self| scope.setting("limit_req").or(scope.setting("limit_conn")).is_some();
        is_limited(self) || self.locations().iter().any(is_limited)
    }

    pub fn named(&self, name: &str) -> Option<Self> {
        let location = self.server().all("location").find(|location| location.arg(0) == name)?;
        Some(self.at_server().inside(location))
    }

    /// The location that nginx picks for a path, with the groups of each expression that matched.
    pub fn matching(&self, path: &str, regexes: &Regexes) -> Result<(Self, Vec<Captures>)> {
        let (mut scope, mut captures) = (self.at_server(), Vec::new());
        scope.descend(path, regexes, &mut captures)?;
        Ok((scope, captures))
    }

    /// As `ngx_http_core_find_location`. True if the match is final.
    fn descend(
        &mut self,
        path: &str,
        regexes: &Regexes,
        captures: &mut Vec<Captures>,
    ) -> Result<bool> {
        let (depth, level) = (self.0.len(), self.innermost());
        let forms = || level.all("location").map(|location| (location, form(location)));
        if let Some((exact, _)) = forms().find(|(_, form)| *form == ("=", path)) {
            self.0.push(exact);
            return Ok(true);
        }
        let is_prefix = |modifier| matches!(modifier, "" | "^~");
        let adds_slash = |(location, (modifier, text)): &(&Directive, (&str, &str))| {
            !modifier.starts_with('~')
                && text.strip_suffix('/') == Some(path)
                && location.children.iter().any(|child| child.name.ends_with("_pass"))
        };
        let longest = forms()
            .filter(|(_, (modifier, text))| is_prefix(*modifier) && path.starts_with(text))
            .max_by_key(|(_, (_, text))| text.len());
        if let Some((location, _)) = forms().find(adds_slash)
            && longest.is_none_or(|(_, (_, text))| text != path)
        {
            return Err(location.error(format!("nginx only redirects {path} to {path}/")));
        }
        if let Some((location, (modifier, _))) = longest {
            self.0.push(location);
            let settled = self.descend(path, regexes, captures)?;
            if settled || modifier == "^~" {
                return Ok(settled);
            }
        }
        for (location, (modifier, regex)) in forms().filter(|(_, form)| form.0.starts_with('~')) {
            let found = regexes.search(regex, Case::of_operator(modifier), path).map_err(|_| {
                location.error(
                    "cannot tell whether this expression matches. Give --location a block as it \
                     is written, such as 'location /api/'",
                )
            })?;
            if let Some(found) = found {
                captures.push(found);
                self.0.truncate(depth);
                self.0.push(location);
                self.descend(path, regexes, captures)?;
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// A location's modifier and its text, which may be written with no space between.
pub fn form(location: &Directive) -> (&str, &str) {
    match &location.args[..] {
        [modifier, text] => (modifier, text),
        _ => {
            let text = location.arg(0);
            let split = |modifier| Some((modifier, text.strip_prefix(modifier)?));
            ["=", "^~", "~*", "~"].into_iter().find_map(split).unwrap_or(("", text))
        }
    }
}

/// A location as `--location` takes it.
pub fn written(location: &Directive) -> String {
    let (modifier, text) = form(location);
    format!("{modifier} {text}").trim_start().to_string()
}
