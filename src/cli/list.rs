//! `herdsim list`.

use std::fmt::Write;

use super::exit::{CommandResult, Exit, print};
use crate::scenario::ScenarioError;
use crate::scenario::library::{self, BuiltIn};

/// Show the built-in scenarios and client presets, or print one of them
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  herdsim list\n  herdsim list openai-python")]
pub struct Args {
    /// Print this scenario or preset, to read or to edit
    name: Option<String>,
}

pub fn main(args: &Args) -> CommandResult {
    let (scenarios, presets) = (library::scenarios(), library::presets());
    let text = match &args.name {
        None => format!(
            "Scenarios (herdsim run NAME)\n{}\nClient presets (preset = \"NAME\"; a bare name is the newest)\n{}",
            library::scenarios_by_theme()
                .map(|(theme, some)| format!("\n{theme}\n{}", summaries(&some)))
                .collect::<String>(),
            summaries(&presets)
        ),
        Some(name) => {
            let names = scenarios.iter().chain(&presets).map(BuiltIn::family);
            let unknown = || {
                ScenarioError::new(format!("nothing built in is named `{name}`"))
                    .suggest(name, names)
            };
            let found = library::scenario(name).or_else(|| library::preset(name));
            found.ok_or_else(unknown)?.text.into()
        }
    };
    print(&text)?;
    Ok(Exit::Done)
}

/// Each file's name, and the first line of its opening comment.
fn summaries(files: &[BuiltIn]) -> String {
    let longest =
        |part: fn(&BuiltIn) -> &str| files.iter().map(|it| part(it).len()).max().unwrap_or(0);
    // A name that is too long for 80 columns pushes only its own line aside.
    let room = 76_usize.saturating_sub(longest(|it| it.story().next().unwrap_or_default()));
    let width = longest(|it| it.name).min(room);
    files.iter().fold(String::new(), |mut text, file| {
        _ = writeln!(text, "  {:width$}  {}", file.name, file.story().next().unwrap_or_default());
        text
    })
}
