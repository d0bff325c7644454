//! Regular expressions as nginx applies them.

use std::cell::RefCell;
use std::collections::HashMap;

use fancy_regex::RegexBuilder;

/// What cannot be read, or takes too long. A caller never acts on a guess.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsupported;

/// Each group's name, if it has one, and what it matched.
pub type Captures = Vec<(Option<String>, String)>;

type Found = Result<Option<Captures>, Unsupported>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Case {
    Sensitive,
    Insensitive,
}

impl Case {
    /// Of `~`, `~*`, `!~` or `!~*`.
    pub fn of_operator(operator: &str) -> Self {
        if operator.ends_with('*') { Self::Insensitive } else { Self::Sensitive }
    }
}

/// Remembers results by text and pattern, since a request is followed many times.
#[derive(Debug, Default)]
pub struct Regexes(RefCell<HashMap<String, HashMap<String, Found>>>);

impl Regexes {
    /// Finds the leftmost match.
    pub fn search(&self, pattern: &str, case: Case, text: &str) -> Found {
        let pattern = format!("{}{pattern}", if case == Case::Insensitive { "(?i)" } else { "" });
        let mut results = self.0.borrow_mut();
        let for_text = results.entry(text.into()).or_default();
        for_text.entry(pattern).or_insert_with_key(|pattern| search(pattern, text)).clone()
    }
}

fn search(pattern: &str, text: &str) -> Found {
    let regex = RegexBuilder::new(&from_pcre(pattern)?).backtrack_limit(200_000).build();
    let regex = regex.map_err(|_| Unsupported)?;
    let Some(groups) = regex.captures(text).map_err(|_| Unsupported)? else { return Ok(None) };
    let group = |(number, name): (usize, Option<&str>)| {
        (name.map(String::from), groups.get(number).map_or("", |it| it.as_str()).into())
    };
    Ok(Some(regex.capture_names().enumerate().skip(1).map(group).collect()))
}

/// Respells what is a plain character to PCRE and an operator to `fancy_regex`.
fn from_pcre(pattern: &str) -> Result<String, Unsupported> {
    let (mut spelt, mut in_class) = (String::new(), false);
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => match chars.next() {
                Some('h' | 'H' | 'v' | 'V') | None => return Err(Unsupported),
                Some(c @ ('<' | '>')) => spelt.push(c),
                Some(c) => spelt.extend(['\\', c]),
            },
            '[' if in_class && chars.as_str().starts_with(':') => {
                spelt.extend(
                    [c].into_iter().chain(chars.by_ref().take_while(|c| *c != ']')).chain([']']),
                );
            }
            '[' | '&' | '~' if in_class => spelt.extend(['\\', c]),
            ']' if in_class
                && (spelt.ends_with('[') || spelt.ends_with("[^"))
                && !spelt.ends_with("\\[") =>
            {
                spelt.push_str("\\]")
            }
            _ => {
                in_class = c == '[' || in_class && c != ']';
                spelt.push(c);
            }
        }
    }
    Ok(spelt)
}

/// The names of a pattern's groups, which nginx makes variables of.
pub fn group_names(pattern: &str) -> impl Iterator<Item = &str> {
    pattern.split("(?").skip(1).filter_map(|group| {
        let name =
            group.trim_start_matches('P').strip_prefix(['<', '\''])?.split(['>', '\'']).next()?;
        name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then_some(name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn captures_follow_greed_and_names() {
        let found = search(r"^/(?<v>v\d+)/(.*?)/(.*)$", "/v12/a/b/c").unwrap().unwrap();
        assert_eq!(
            found,
            [(Some("v".into()), "v12".into()), (None, "a".into()), (None, "b/c".into())]
        );
    }

    #[test]
    fn what_it_cannot_read_or_finish_is_not_a_mismatch() {
        for pattern in ["(a", "a)", "(*UTF8)a", r"^(a+)+\1b"] {
            assert_eq!(search(pattern, &"a".repeat(40)), Err(Unsupported), "{pattern}");
        }
    }

    #[test]
    fn reads_look_behind_and_back_references() {
        let matches = |pattern, text| search(pattern, text).unwrap().is_some();
        assert!(matches(r"(?<=x)\.php$", "/x.php") && !matches(r"(?<=x)\.php$", "/y.php"));
        assert!(matches(r"^/(\w)\1\b", "/aa/") && !matches(r"^/(\w)\1\b", "/ab/"));
    }

    #[test]
    fn what_is_plain_to_pcre_is_no_operator() {
        let matches = |pattern, text| search(pattern, text).unwrap().is_some();
        assert!(matches(r"^\<a\>$", "<a>") && matches("^[a&&b]$", "&") && matches("^[[a]$", "["));
        assert!(matches("^[]a]$", "]") && matches("^[[:digit:]~~]+$", "1~"));
        assert_eq!(search(r"\h", "a"), Err(Unsupported));
    }
}
