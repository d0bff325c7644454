//! The values that templates are filled with, and where each name finds its own.
//!
//! They may be secrets: no message here repeats one.

use std::sync::Arc;

use crate::engine::live::http::Encoding;
use crate::scenario::data::Data;
use crate::units::Secret;

/// What the command line gives.
#[derive(Debug, Default)]
pub struct Values {
    pub data: Option<Data>,
    pub rows: Rows,
    /// Names and values. The last of a name wins.
    pub vars: Vec<(String, Secret)>,
}

/// What the rows of the data are dealt to, in turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Rows {
    #[default]
    Client,
    Call,
}

/// What one client has captured, by the number of each name.
pub type Captured = Arc<Vec<Option<Secret>>>;

/// Where a name's value comes from, unless the client has captured one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Column(usize),
    Var(usize),
    Client,
    Call,
    Attempt,
}

impl Values {
    pub fn source(&self, name: &str) -> Option<Source> {
        let column = self.data.iter().find_map(|it| it.columns.iter().position(|it| it == name));
        let var = || self.vars.iter().rposition(|var| var.0 == name).map(Source::Var);
        column.map(Source::Column).or_else(var).or(match name {
            "client" => Some(Source::Client),
            "call" => Some(Source::Call),
            "attempt" => Some(Source::Attempt),
            _ => None,
        })
    }

    pub fn any(&self, name: &str, test: impl Fn(&str) -> bool) -> bool {
        match (self.source(name), &self.data) {
            (Some(Source::Column(column)), Some(data)) => {
                (0..data.lines.len() as u32).any(|row| test(data.value(row, column)))
            }
            (Some(Source::Var(var)), _) => test(self.vars[var].1.expose()),
            _ => false,
        }
    }

    /// Says where a value is that cannot be written in this way, and why.
    pub fn check(&self, name: &str, encoding: Encoding) -> Result<(), String> {
        match (self.source(name), &self.data) {
            (Some(Source::Column(column)), Some(data)) => {
                data.lines.iter().zip(0..).try_for_each(|(line, row)| {
                    let checked = encoding.check(data.value(row, column));
                    checked.map_err(|why| format!("`{name}` on line {line} of --data {why}"))
                })
            }
            (Some(Source::Var(var)), _) => encoding
                .check(self.vars[var].1.expose())
                .map_err(|why| format!("--var `{name}` {why}")),
            _ => Ok(()),
        }
    }
}
