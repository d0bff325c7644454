//! Charts as SVG. Colours come from CSS, so one drawing serves light, dark and print.

mod axis;
mod canvas;
pub mod connections;
mod events;
pub mod graph;
pub mod latency;
pub mod loops;
pub mod observed;
pub mod services;
pub mod sweep;
pub mod time;

use crate::units::text::printable;

const WIDTH: f64 = 960.0;
const STYLE: &str = include_str!("../templates/chart.css");

#[derive(Debug)]
pub struct Chart {
    pub file: &'static str,
    pub title: String,
    height: f64,
    body: String,
}

impl Chart {
    pub fn saved_as(self, file: &'static str) -> Self {
        Self { file, ..self }
    }

    /// For a page that has the style already.
    pub fn inline(&self) -> String {
        self.svg("")
    }

    pub fn standalone(&self) -> String {
        self.svg(&format!("<style>\n{STYLE}</style>\n")) + "\n"
    }

    fn svg(&self, style: &str) -> String {
        let Self { height, body, .. } = self;
        let title = escaped(&self.title);
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"chart\" role=\"img\" aria-label=\"{title}\" \
             width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\">\n{style}\
             <rect class=\"paper\" width=\"{WIDTH}\" height=\"{height}\"/>\n{body}</svg>"
        )
    }
}

fn escaped(text: &str) -> String {
    // XML has no way to write the last two.
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// The classes of one line among many: eight colours, and then the same with dashes.
fn line_style(index: usize) -> String {
    format!("line c{}{}", index % 8, ["", " dashed", " dotted"][index / 8 % 3])
}
