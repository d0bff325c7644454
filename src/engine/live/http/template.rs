//! A request with gaps for values, worked out once so that filling it in is only copying.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, COOKIE, HOST};

use super::encoding::{Encoding, in_url};
use super::parts::{Body, RequestParts, looks_like_json};
use super::request::Request;
use crate::scenario::template::{Part, Unclosed, parts};

/// Room for each value, so that the usual request is allocated once.
const USUAL_VALUE: usize = 96;

#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error("its {0} {1}")]
    Unclosed(&'static str, Unclosed),
    #[error("`{{{{{0}}}}}` is in the Host header, which no value may change")]
    InHost(String),
    #[error("`{{{{{0}}}}}` follows a `\\` or a `%`, which would make it part of an escape")]
    InEscape(String),
    #[error(
        "`{{{{{0}}}}}` is in a body whose Content-Type is not JSON, a form, XML or plain text, so \
         herdsim cannot encode it"
    )]
    UnknownBody(String),
}

/// A place for the value with this number in the list of names.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    pub name: usize,
    pub encoding: Encoding,
}

#[derive(Default)]
struct Template {
    text: Vec<u8>,
    /// Each with its place in the text.
    gaps: Vec<(usize, Gap)>,
}

impl Template {
    /// Appends `source`. `encoding` is given each name, and all the text before it.
    fn push(
        &mut self,
        (what, source): (&'static str, &str),
        names: &mut Vec<String>,
        encoding: impl Fn(&str, &[u8]) -> Result<Encoding, TemplateError>,
    ) -> Result<(), TemplateError> {
        for part in parts(source).map_err(|why| TemplateError::Unclosed(what, why))? {
            match part {
                Part::Text(text) if what == "path" => {
                    self.text.extend(in_url(text).to_string().bytes())
                }
                Part::Text(text) => self.text.extend(text.as_bytes()),
                Part::Name(name) => {
                    let encoding = encoding(&name, &self.text)?;
                    let gap = Gap { name: number_of(name, names), encoding };
                    self.gaps.push((self.text.len(), gap));
                }
            }
        }
        Ok(())
    }

    fn room(&self) -> usize {
        self.text.len() + USUAL_VALUE * self.gaps.len()
    }

    fn fill(&self, write: &impl Fn(Gap, &mut Vec<u8>), out: &mut Vec<u8>) {
        let mut done = 0;
        for &(at, gap) in &self.gaps {
            out.extend(&self.text[std::mem::replace(&mut done, at)..at]);
            let start = out.len();
            write(gap, out);
            // A whole path may bring a query, which the template's own then continues.
            if gap.encoding == Encoding::WholePath
                && self.text[at] == b'?'
                && out[start..].contains(&b'?')
            {
                out.push(b'&');
                done += 1;
            }
        }
        out.extend(&self.text[done..]);
    }
}

/// A name's place in the list, to which it is added if it is new.
pub fn number_of(name: String, names: &mut Vec<String>) -> usize {
    names.iter().position(|known| *known == name).unwrap_or_else(|| {
        names.push(name);
        names.len() - 1
    })
}

pub struct RequestTemplate {
    /// All that is the same in each request.
    fixed: Request,
    head: Template,
    /// Absent if the body has no gaps.
    body: Option<Template>,
    has_length: bool,
}

impl RequestTemplate {
    /// Adds the names that it uses to `names`.
    pub fn new(request: &RequestParts, names: &mut Vec<String>) -> Result<Self, TemplateError> {
        let mut head = Template { text: format!("{} ", request.method).into(), gaps: Vec::new() };
        head.push(("path", request.path_and_query.expose()), names, |name, before| {
            let encoding = if before.contains(&b'?') { Encoding::Query } else { Encoding::Path };
            outside_percent_escape(name, before).map(|()| encoding)
        })?;
        let last_in_path = head.gaps.iter_mut().rfind(|gap| gap.1.encoding == Encoding::Path);
        if let Some((_, gap)) = last_in_path.filter(|_| request.path_is_value) {
            gap.encoding = Encoding::WholePath;
        }
        head.text.extend(b" HTTP/1.1\r\n");
        for (header, value) in &request.headers {
            head.text.extend([header.as_str(), ": "].concat().bytes());
            head.push(("header", &String::from_utf8_lossy(value.as_bytes())), names, |name, _| {
                match *header {
                    HOST => Err(TemplateError::InHost(name.into())),
                    COOKIE => Ok(Encoding::Cookie),
                    _ => Ok(Encoding::Header),
                }
            })?;
            head.text.extend(b"\r\n");
        }
        let mut body = Template::default();
        if let Some(Body::Text(text)) = &request.body {
            let text = text.expose();
            let media = request.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
            let media = media.unwrap_or_default().to_lowercase();
            body.push(("body", text), names, |name, before| in_body(&media, text, name, before))?;
        }
        let body = Some(body).filter(|body| !body.gaps.is_empty());
        Ok(Self { fixed: request.request(), head, body, has_length: request.has_length() })
    }

    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.head.gaps.iter().chain(self.body.iter().flat_map(|body| &body.gaps)).map(|gap| gap.1)
    }

    /// `write` puts a value in its gap.
    pub fn fill(&self, write: impl Fn(Gap, &mut Vec<u8>)) -> Request {
        let body = self.body.as_ref().map_or_else(
            || self.fixed.body.clone(),
            |template| {
                let mut body = Vec::with_capacity(template.room());
                template.fill(&write, &mut body);
                Bytes::from(body)
            },
        );
        let mut head = Vec::with_capacity(self.head.room() + USUAL_VALUE);
        self.head.fill(&write, &mut head);
        self.fixed.with(head, self.has_length, body)
    }
}

/// A WebSocket's text message. Many put a prefix before their JSON, as in `42["join"]`.
pub struct MessageTemplate(Template);

impl MessageTemplate {
    pub fn new(text: &str, names: &mut Vec<String>) -> Result<Self, TemplateError> {
        let has_json = text.contains('"') && text.replace("{{", "").contains(['{', '[']);
        let media = if has_json { "application/json" } else { "text/plain" };
        let mut template = Template::default();
        template
            .push(("message", text), names, |name, before| in_body(media, text, name, before))?;
        Ok(Self(template))
    }

    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.0.gaps.iter().map(|gap| gap.1)
    }

    pub fn fill(&self, write: impl Fn(Gap, &mut Vec<u8>)) -> String {
        let mut text = Vec::with_capacity(self.0.room());
        self.0.fill(&write, &mut text);
        String::from_utf8(text).expect("text was put into text")
    }
}

fn outside_percent_escape(name: &str, before: &[u8]) -> Result<(), TemplateError> {
    match before {
        [.., b'%'] | [.., b'%', _] => Err(TemplateError::InEscape(name.into())),
        _ => Ok(()),
    }
}

fn in_body(media: &str, body: &str, name: &str, before: &[u8]) -> Result<Encoding, TemplateError> {
    let media = media.split(';').next().unwrap_or_default().trim();
    match media {
        // curl's `-d` calls any body a form.
        _ if media.ends_with("json") || looks_like_json(body) => {
            let (quoted, escaped) =
                before.iter().fold((false, false), |(quoted, escaped), byte| {
                    (quoted ^ (*byte == b'"' && !escaped), *byte == b'\\' && !escaped)
                });
            match (quoted, escaped) {
                (_, true) => Err(TemplateError::InEscape(name.into())),
                (true, _) => Ok(Encoding::JsonString),
                (false, _) => Ok(Encoding::JsonBare),
            }
        }
        "application/x-www-form-urlencoded" => {
            outside_percent_escape(name, before).map(|()| Encoding::Query)
        }
        "text/plain" => Ok(Encoding::Text),
        _ if media.ends_with("xml") => Ok(Encoding::Xml),
        _ => Err(TemplateError::UnknownBody(name.into())),
    }
}
