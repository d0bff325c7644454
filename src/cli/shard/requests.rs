//! What a shard records of its requests, so that `merge` can tell whether all sent the same.
//!
//! Any digest that `merge` could compare by itself would also confirm a guess at a secret. So
//! values are recorded only as an HMAC under `--shard-key`, which is never saved.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;

use crate::engine::live::{Body, Identity, Target};
use crate::model::settings::Arrival;
use crate::results::Requests;
use crate::scenario::Variant;
use crate::units::Secret;

const SHORTEST_KEY: usize = 16;

#[derive(Clone, Debug)]
pub struct ShardKey(hmac::Key);

impl FromStr for ShardKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.len() {
            SHORTEST_KEY.. => Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, text.as_bytes()))),
            _ => Err(format!(
                "--shard-key needs {SHORTEST_KEY} characters or more, as from `openssl rand -hex 16`"
            )),
        }
    }
}

/// What is no secret.
pub fn outline(target: &Target, identity: &Identity) -> Requests {
    let (parts, data) = (&target.parts, identity.values.data.as_ref());
    let listed = |names: BTreeSet<&str>| Vec::from_iter(names).join(" ");
    let headers = parts.headers.keys().chain(&identity.header).map(|name| name.as_str());
    let facts = [
        ("another method", Some(parts.method.to_string())),
        ("another protocol", Some(if target.http2 { "HTTP/2" } else { "HTTP/1.1" }.into())),
        ("another -L", target.follows_redirects.then(|| "one".into())),
        ("another --body", parts.body.as_ref().map(|_| "one".into())),
        ("other headers", Some(listed(headers.collect()))),
        ("another --client-header", identity.header.as_ref().map(|name| name.to_string())),
        ("another --connection-lifetime", target.connection_lifetime.map(|it| it.to_string())),
        ("other names in --var", Some(listed(vars(identity).into_keys().collect()))),
        (
            "other columns in --data",
            data.map(|it| listed(it.columns.iter().map(|it| &**it).collect())),
        ),
        ("another --rows", data.map(|_| format!("{:?}", identity.values.rows).to_lowercase())),
        ("another number of rows in --data", data.map(|it| it.lines.len().to_string())),
    ];
    let given = facts.into_iter().filter_map(|(what, fact)| Some((what.into(), fact?)));
    Requests { outline: given.filter(|it| !it.1.is_empty()).collect(), ..Requests::default() }
}

/// The last of each name, which is the one that is sent.
fn vars(identity: &Identity) -> BTreeMap<&str, &str> {
    identity.values.vars.iter().map(|(name, value)| (name.as_str(), value.expose())).collect()
}

impl ShardKey {
    /// Adds a digest of each value.
    pub fn seal(
        &self,
        requests: &mut Requests,
        target: &Target,
        identity: &Identity,
        variants: &[Variant],
    ) {
        requests.key = Some(self.digest("key", &mut std::iter::empty()));
        let mut add = |what: String, values: &mut dyn Iterator<Item = &[u8]>| {
            let digest = self.digest(&what, values);
            requests.digests.insert(what, digest);
        };
        let parts = &target.parts;
        add(
            "another path or query".into(),
            &mut [parts.path_and_query.expose().as_bytes()].into_iter(),
        );
        for name in parts.headers.keys() {
            // Shards may reach one service at several addresses, which `merge` only notes.
            let is_urls = |value: &&[u8]| {
                name == http::header::HOST
                    && target.shown.contains(&*String::from_utf8_lossy(value))
            };
            let values = parts.headers.get_all(name).iter().map(|it| it.as_bytes());
            add(
                format!("another value of the header {name}"),
                &mut values.filter(|it| !is_urls(it)),
            );
        }
        let mut body = parts.body.iter().map(|body| match body {
            Body::Bytes(bytes) => &bytes[..],
            Body::Text(text) => text.expose().as_bytes(),
        });
        add("another --body".into(), &mut body);
        for (name, value) in vars(identity) {
            add(format!("another value of --var {name}"), &mut [value.as_bytes()].into_iter());
        }
        if let Some(data) = &identity.values.data {
            for (column, name) in data.columns.iter().enumerate() {
                let rows = 0..data.lines.len() as u32;
                let mut cells = rows.map(|row| data.value(row, column).as_bytes());
                add(format!("other values in the column {name} of --data"), &mut cells);
            }
        }
        for variant in variants {
            let place = |name: &str| format!("`{name}`, in variant {}", variant.name);
            for (kind, http) in variant.settings().kinds.iter().zip(variant.http.iter()) {
                let texts =
                    [&http.path, &http.body].map(|it| it.as_ref().map_or("", Secret::expose));
                let headers = http.headers.iter().map(|header| header.1.expose().as_bytes());
                let what = format!("another path, header or body in request {}", place(&kind.name));
                add(what, &mut texts.into_iter().map(str::as_bytes).chain(headers));
            }
            for group in &variant.settings().groups {
                let Arrival::Trace(trace) = &group.arrival else { continue };
                let paths = trace.requests.iter().flat_map(|it| &it.line).map(|line| &line.1);
                let what = format!("other keys or paths in the trace of {}", place(&group.name));
                add(what, &mut trace.keys.iter().chain(paths).map(|it| it.expose().as_bytes()));
            }
        }
    }

    /// `what` goes into it, so that two digests never show that their values are the same.
    fn digest(&self, what: &str, values: &mut dyn Iterator<Item = &[u8]>) -> String {
        let mut context = hmac::Context::with_key(&self.0);
        let mut add = |value: &[u8]| {
            context.update(&(value.len() as u64).to_le_bytes());
            context.update(value);
        };
        add(what.as_bytes());
        values.for_each(add);
        BASE64_STANDARD.encode(context.sign())
    }
}
