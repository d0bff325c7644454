//! Tells an external client's kind of request by its method and path.

use std::borrow::Cow;
use std::cmp::Reverse;

use http::Method;
use percent_encoding::percent_decode_str;

use crate::model::request::NONE;
use crate::scenario::keys::http::HttpSpec;
use crate::scenario::template::{self, Part};

/// The most specific first.
pub struct Kinds(Vec<Pattern>);

struct Pattern {
    kind: u8,
    method: Option<Method>,
    /// Each step of the path, as the texts around its `{{NAME}}`s.
    steps: Vec<Vec<String>>,
    /// Whether any further steps may follow.
    open_ended: bool,
}

impl Kinds {
    pub fn new(specs: &[HttpSpec]) -> Self {
        let mut patterns = Vec::from_iter(specs.iter().zip(0..).map(Pattern::new));
        patterns.sort_by_key(|it| {
            let text: usize = it.steps.iter().flatten().map(String::len).sum();
            Reverse((!it.open_ended, it.steps.len(), text, it.method.is_some()))
        });
        Self(patterns)
    }

    #[inline]
    pub fn of(&self, method: &str, path: &str) -> u8 {
        self.0.iter().find(|it| it.matches(method, path)).map_or(NONE, |it| it.kind)
    }
}

impl Pattern {
    fn new((spec, kind): (&HttpSpec, u8)) -> Self {
        let path = spec.path.as_ref().and_then(|path| path.expose().split('?').next());
        let path = path.filter(|path| !path.is_empty()).unwrap_or("/*");
        let closed = path.strip_suffix("/*");
        let texts = |step| {
            let parts = template::parts(step).unwrap_or_default().into_iter();
            Vec::from_iter(parts.filter_map(|part| match part {
                Part::Text(text) => Some(decoded(text).into_owned()),
                Part::Name(_) => None,
            }))
        };
        Self {
            kind,
            method: spec.method.clone().or(spec.body.as_ref().map(|_| Method::POST)),
            steps: steps(closed.unwrap_or(path)).map(texts).collect(),
            open_ended: closed.is_some(),
        }
    }

    fn matches(&self, method: &str, path: &str) -> bool {
        let mut steps = steps(path);
        self.method.as_ref().is_none_or(|own| own == method)
            && self.steps.iter().all(|own| steps.next().is_some_and(|it| fits(own, &decoded(it))))
            && (self.open_ended || steps.next().is_none())
    }
}

fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|step| !step.is_empty())
}

fn decoded(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

/// Whether a step is these texts with anything between them.
fn fits(texts: &[String], step: &str) -> bool {
    let [first, between @ .., last] = texts else { return texts == [step] };
    let inner = step.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let after =
        |rest| between.iter().try_fold(rest, |rest: &str, text| Some(rest.split_once(text)?.1));
    inner.and_then(after).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_kind_takes_a_request() {
        let spec = |(method, path): (Option<Method>, &str)| HttpSpec {
            method,
            path: Some(path.into()),
            ..HttpSpec::default()
        };
        let specs = [
            (None, "/items/*"),
            (None, "/items/{{id}}?page=2"),
            (Some(Method::DELETE), "/items/{{id}}"),
            (None, "/items/new"),
            (None, "/f/v{{a}}-{{b}}.json"),
            (None, "/"),
        ];
        let kinds = Kinds::new(&specs.map(spec));
        for (method, path, kind) in [
            ("GET", "/items", 0),
            ("GET", "/items/7/reviews", 0),
            ("GET", "/items/7/", 1),
            ("DELETE", "/items/a%2Fb", 2),
            ("GET", "//items/%6Eew", 3),
            ("GET", "/f/v1-2.json", 4),
            ("GET", "/f/v12.json", NONE),
            ("GET", "/", 5),
            ("GET", "/itemsx", NONE),
        ] {
            assert_eq!(kinds.of(method, path), kind, "{method} {path}");
        }
        assert_eq!(Kinds::new(&[HttpSpec::default(), HttpSpec::default()]).of("PUT", "/any"), 0);
    }
}
