//! `--data` and `--var`: the values for the `{{NAME}}`s of requests.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::exit::BadInput;
use crate::engine::host::BacklogGuard;
use crate::engine::live::{Identity, Routes, Rows, Target, Values};
use crate::scenario::data::Data;
use crate::scenario::hidden::is_hidden;
use crate::scenario::template::value_name;
use crate::scenario::{Scenario, Variant, text};
use crate::units::Secret;
use crate::units::text::grouped;

const DATA_BYTES: u64 = 256 << 20;

#[derive(Debug, Default, PartialEq, Eq, clap::Args)]
#[command(next_help_heading = "Values for {{NAME}}, which never reach the screen or the results")]
pub struct ValueArgs {
    /// A CSV file whose rows are dealt out in turn, and whose header names the values
    #[arg(long, value_name = "FILE", allow_hyphen_values = true)]
    data: Option<Secret>,
    /// The names of its columns, if it has no header
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "data")]
    columns: Vec<String>,
    /// What gets a row of it [default: client]
    #[arg(long, value_enum, value_name = "EACH", requires = "data")]
    rows: Option<Rows>,
    /// One value for all clients; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE")]
    vars: Vec<Secret>,
}

fn bad(why: impl ToString) -> BadInput {
    BadInput(why.to_string())
}

impl ValueArgs {
    fn vars(&self) -> Result<Vec<(String, Secret)>, BadInput> {
        let var = |(text, number): (&Secret, usize)| {
            let pair = text.expose().split_once('=');
            let pair = pair.and_then(|(name, value)| Some((value_name(name)?, value.into())));
            pair.ok_or_else(|| bad(format!("--var number {number} is not in the form NAME=VALUE")))
        };
        self.vars.iter().zip(1..).map(var).collect()
    }

    /// Gives a scenario that herdsim wrote the text that was left out of it.
    pub fn restore(&self, mut scenario: Scenario) -> Result<Scenario, BadInput> {
        for (name, text) in self.vars()?.iter().rev().filter(|var| is_hidden(&var.0)) {
            scenario.restore(name, text);
        }
        Ok(scenario)
    }

    /// `--data` is also curl's name for `--body`. It is that where no request has a use for a file.
    pub fn as_body(&self, target: &Target, routes: &[Routes]) -> Result<Option<&str>, BadInput> {
        let Some(data) = self.data.as_ref().map(Secret::expose) else { return Ok(None) };
        match data {
            _ if routes.iter().any(Routes::has_templates) => Ok(None),
            _ if !target.names_in_file().is_empty() && Path::new(data).is_file() => Ok(None),
            _ if Path::new(data).is_file()
                || data.to_lowercase().ends_with(".csv") && !data.starts_with('@') =>
            {
                Err(bad(
                    "no request has a {{NAME}} for --data to fill. To send a file, use --body @FILE",
                ))
            }
            _ => Ok(Some(data)),
        }
    }

    /// Gives the clients their values, once it is sure that each will fit. Returns what to tell the user.
    pub fn give(
        &self,
        identity: &mut Identity,
        target: &mut Target,
        routes: &mut Vec<Routes>,
        variants: &[Variant],
        data_as_body: Option<&str>,
    ) -> Result<Vec<String>, BadInput> {
        let in_file = target.names_in_file();
        let names = BTreeSet::from_iter(routes.iter().flat_map(|it| &it.names).chain(&in_file));
        let names = Vec::from_iter(names.into_iter().cloned());
        let hidden = names.iter().filter(|name| is_hidden(name));
        let options = String::from_iter(hidden.map(|name| format!(" --var {name}=TEXT")));
        if !options.is_empty() {
            let why = "text was left out of this scenario. Pass each as it was first written:";
            return Err(bad(format!("{why}{options}")));
        }
        let file = self.data.as_ref().filter(|_| data_as_body.is_none());
        let values = Values {
            data: file.map(|path| self.read(path.expose(), &names)).transpose()?,
            rows: self.rows.unwrap_or_default(),
            vars: self.vars()?,
        };
        let mut notes = Vec::new();
        // A file may have braces for its own reasons, so it is a template only if one can be filled.
        let has_value = |name: &String| {
            values.source(name).is_some() || routes.iter().any(|it| it.is_captured(name))
        };
        if in_file.iter().any(has_value) {
            target.fill_in_file();
            *routes = all_routes(target, variants, identity)?;
        } else if !in_file.is_empty() {
            notes.push(
                "No {{NAME}} in the file of --body has a value, so it is sent as it is.".into(),
            );
        }
        let unused = values.vars.iter().filter(|it| !names.contains(&it.0) && !is_hidden(&it.0));
        notes.extend(
            unused.map(|(name, _)| format!("No request has a {{{{{name}}}}} for --var to fill.")),
        );
        notes.extend(dealing(&values, variants));
        identity.values = Arc::new(values);
        routes.iter_mut().for_each(|it| it.use_values(&identity.values));
        routes.iter().zip(variants).try_for_each(|(it, variant)| it.check(variant)).map_err(bad)?;
        for name in BTreeSet::from_iter(routes.iter().flat_map(Routes::with_encoded_slashes)) {
            notes.push(format!(
                "A `/` in {{{{{name}}}}} is sent as %2F. A value is a path only if it starts with \
                 `/`, and is all of its request's path."
            ));
        }
        Ok(notes)
    }

    fn read(&self, path: &str, names: &[String]) -> Result<Data, BadInput> {
        let size = Path::new(path).metadata().map(|file| file.len());
        let size =
            size.map_err(|_| bad("--data names no file. To give a request's body, use --body"))?;
        // Its text and its values are held at once.
        if size <= DATA_BYTES && !BacklogGuard::shared_by(1).fits(2 * size, 0) {
            return Err(bad(format!(
                "{path} needs more memory than this host has free. Give it fewer rows"
            )));
        }
        let text = text::read(Path::new(path), DATA_BYTES).map_err(bad)?;
        Data::parse(&text, names, &self.columns).map_err(|why| bad(format!("{path}: {why}")))
    }
}

/// Says so if the clients do not have one row each.
fn dealing(values: &Values, variants: &[Variant]) -> Option<String> {
    let clients = variants.iter().map(|it| it.settings().client_count()).max()?;
    let rows = values.data.as_ref().filter(|_| values.rows == Rows::Client)?.lines.len() as u64;
    let [used, of] = [rows.min(clients), rows.max(clients)].map(grouped);
    (rows != clients).then(|| match rows < clients {
        true => format!("{of} clients share the rows of --data, of which there are {used}."),
        false => format!(
            "Each client keeps one row of --data, so the run uses {used} of its {of} rows. \
             To deal one to each call, add --rows call."
        ),
    })
}

pub fn all_routes(
    target: &Target,
    variants: &[Variant],
    identity: &Identity,
) -> Result<Vec<Routes>, BadInput> {
    variants.iter().map(|variant| Routes::new(target, variant, identity).map_err(bad)).collect()
}
