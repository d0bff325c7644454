//! How a value is written where it lands, so that it cannot change its request's shape.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::scenario::template::{check_path, has_dot_segment};

/// All but the unreserved characters of RFC 3986 section 2.3.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A path and query as they are written, with only what cannot stand in a request's first line encoded.
pub fn in_url(text: &str) -> impl std::fmt::Display {
    const UNFIT: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'`');
    utf8_percent_encode(text, UNFIT)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Path,
    /// The whole of a path after its `/`. A value that starts with another is a path, and perhaps a query.
    WholePath,
    /// A query, or a form's body.
    Query,
    Header,
    Cookie,
    JsonString,
    /// In JSON, but not between quotes.
    JsonBare,
    Xml,
    Text,
}

impl Encoding {
    /// Refuses what no escape makes safe here. The reason follows the value's name.
    pub fn check(self, value: &str) -> Result<(), &'static str> {
        let is_bare = || {
            serde_json::from_str(value).is_ok_and(|it: serde_json::Value| {
                it.is_number() || it.is_boolean() || it.is_null()
            })
        };
        Err(match self {
            Self::WholePath if value.starts_with('/') => return check_path(value),
            Self::WholePath => return Self::Path.check(value),
            Self::Path if value.is_empty() => "is empty, which would make it another path",
            Self::Path if has_dot_segment(value) => {
                "has `.` or `..` as a step of its path, which a server would follow"
            }
            Self::Header | Self::Cookie if value.chars().any(char::is_control) => {
                "has a line break or another control character, which a header cannot hold"
            }
            Self::Cookie if value.contains(';') => "has a `;`, which would start another cookie",
            Self::JsonBare if !is_bare() => {
                "is not a number, true, false or null, so the JSON body needs quotes around it"
            }
            _ => return Ok(()),
        })
    }

    /// Whether the value looks like several steps of a path, and will be sent as one.
    pub fn encodes_slash(self, value: &str) -> bool {
        value.contains('/')
            && (self == Self::Path || self == Self::WholePath && !value.starts_with('/'))
    }

    /// Writes a value that has passed [`Self::check`].
    pub fn write(self, value: &str, out: &mut Vec<u8>) {
        match self {
            Self::WholePath if value.starts_with('/') => {
                out.extend(in_url(&value[1..]).to_string().bytes());
            }
            Self::Path | Self::WholePath | Self::Query => {
                utf8_percent_encode(value, RESERVED).for_each(|it| out.extend(it.as_bytes()));
            }
            Self::Header | Self::Cookie | Self::JsonBare | Self::Text => {
                out.extend(value.as_bytes());
            }
            Self::JsonString => {
                let quote = out.len();
                serde_json::to_writer(&mut *out, value).expect("memory can be written to");
                out.pop();
                out.remove(quote);
            }
            Self::Xml => {
                for byte in value.bytes() {
                    match byte {
                        b'&' | b'<' | b'>' | b'"' | b'\'' => {
                            out.extend(format!("&#{byte};").bytes())
                        }
                        _ => out.push(byte),
                    }
                }
            }
        }
    }
}
