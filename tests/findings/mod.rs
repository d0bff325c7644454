//! The verdict that `--format json` prints, so that tests need not read sentences.
#![allow(dead_code)]

use serde_json::{Value, json};

pub struct Findings(Value);

/// Whether `value` has every key of `pattern`, at any depth, with the same value.
fn matches(value: &Value, pattern: &Value) -> bool {
    match pattern {
        Value::Object(keys) => keys.iter().all(|(key, it)| matches(&value[key], it)),
        Value::Number(number) => value.as_f64() == number.as_f64(),
        other => value == other,
    }
}

impl Findings {
    pub fn of(json: &str) -> Self {
        let all: Value = serde_json::from_str(json).unwrap_or_else(|_| panic!("not JSON: {json}"));
        Self(all["verdict"].clone())
    }

    pub fn all(&self) -> &[Value] {
        self.0["findings"].as_array().unwrap()
    }

    pub fn winner(&self) -> Option<&str> {
        self.0["winner"].as_str()
    }

    /// The first that matches.
    #[track_caller]
    pub fn get(&self, pattern: Value) -> &Value {
        let Some(found) = self.all().iter().find(|it| matches(it, &pattern)) else {
            panic!("no {pattern} in\n{self}")
        };
        found
    }

    #[track_caller]
    pub fn has(&self, pattern: Value) -> &Self {
        self.get(pattern);
        self
    }

    #[track_caller]
    pub fn lacks(&self, pattern: Value) -> &Self {
        assert!(!self.all().iter().any(|it| matches(it, &pattern)), "{pattern} in\n{self}");
        self
    }

    /// The winner, or those that are level with each other, in order of name.
    #[track_caller]
    pub fn best(&self) -> Vec<&str> {
        let names = self.get(json!({ "kind": "best" }))["variants"].as_array().unwrap();
        let mut names = Vec::from_iter(names.iter().map(|name| name.as_str().unwrap()));
        names.sort_unstable();
        names
    }

    #[track_caller]
    pub fn outcome(&self, variant: &str) -> &Value {
        self.get(json!({ "kind": "outcome", "variant": variant }))
    }

    /// How the first variant ends.
    #[track_caller]
    pub fn recovery(&self) -> &Value {
        &self.get(json!({ "kind": "outcome" }))["recovery"]
    }

    /// The figure of the best variant and that of its rival, where `kind` is `gain` or `cost`.
    #[track_caller]
    pub fn change(&self, kind: &str, column: &str) -> [f64; 2] {
        let change = self.get(json!({ "kind": kind, "column": column }));
        ["value", "other_value"].map(|key| change[key].as_f64().unwrap())
    }
}

impl std::fmt::Display for Findings {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.all().iter().try_for_each(|finding| writeln!(to, "{finding}"))
    }
}
