//! A fleet's backends, one to a cell.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use crate::metrics::FleetFrame;
use crate::model::server::InstanceState;
use crate::tui::paint::{GAP, Phrase, RowWriter, put, take_top};
use crate::tui::theme::{ALARM, BLUE, BOLD, GOLD, MUTED, ORANGE, PLAIN, PURPLE};
use crate::units::text::grouped;

/// More than a frame ever holds; a saved run is untrusted input.
const MOST: usize = 4096;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Idle,
    Busy,
    Queued(u32),
    /// Alive, but taken out of rotation by the balancer.
    Ejected,
    Stalled,
    Down,
}

impl Status {
    fn of(instance: &InstanceState) -> Self {
        match instance {
            InstanceState { alive: false, .. } => Self::Down,
            InstanceState { stalled: true, .. } => Self::Stalled,
            InstanceState { healthy: false, .. } => Self::Ejected,
            InstanceState { queued: queued @ 1.., .. } => Self::Queued(*queued),
            InstanceState { busy: 1.., .. } => Self::Busy,
            _ => Self::Idle,
        }
    }

    fn appearance(self) -> (char, Style, &'static str) {
        match self {
            Self::Idle => ('·', MUTED, "idle"),
            Self::Busy => ('●', PLAIN.fg(BLUE), "busy"),
            Self::Queued(depth) => {
                (char::from_digit(depth, 10).unwrap_or('+'), BOLD.fg(ORANGE), "queued")
            }
            Self::Ejected => ('e', BOLD.fg(GOLD), "ejected"),
            Self::Stalled => ('=', BOLD.fg(PURPLE), "stalled"),
            Self::Down => ('×', ALARM, "down"),
        }
    }

    fn legend(self) -> Phrase {
        let (glyph, style, name) = self.appearance();
        Phrase::new(glyph, style).and(format!(" {name}"), MUTED)
    }
}

pub fn of(frame: Option<&FleetFrame>) -> Vec<InstanceState> {
    let runs = frame.into_iter().flat_map(|frame| &frame.instances);
    runs.flat_map(|(state, count)| std::iter::repeat_n(*state, *count as usize))
        .take(MOST)
        .collect()
}

/// The usual states, and the rare ones if they are present.
pub fn legend(instances: &[&InstanceState]) -> Vec<Phrase> {
    let present = |state: &Status| instances.iter().any(|instance| Status::of(instance) == *state);
    let rare = [Status::Stalled, Status::Ejected].into_iter().filter(present);
    let usual = [Status::Busy, Status::Queued(1), Status::Down, Status::Idle];
    rare.chain(usual).map(Status::legend).collect()
}

/// Draws them, and returns how many share a cell, which shows the worst of them.
pub fn draw(cells: &mut Buffer, mut area: Rect, instances: &[InstanceState]) -> usize {
    let (count, room) = (instances.len(), area.area() as usize);
    if count <= usize::from(area.height) {
        instances
            .iter()
            .for_each(|instance| describe(RowWriter::new(cells, take_top(&mut area, 1)), instance));
        return 1;
    }
    let Some(sharing) = (room > 0).then(|| count.div_ceil(room)) else { return 1 };
    let fitting = |pitch: usize| usize::from(area.width).div_ceil(pitch);
    let pitch = if count <= fitting(2) * usize::from(area.height) { 2 } else { 1 };
    // Rows of a round number are easier to count along.
    let round = fitting(pitch) / 10 * 10;
    let across = if round * usize::from(area.height) >= count { round } else { fitting(pitch) };
    for (index, shared) in instances.chunks(sharing).enumerate() {
        let (glyph, style, _) =
            shared.iter().map(Status::of).max().unwrap_or(Status::Idle).appearance();
        let (x, y) = ((index % across * pitch) as u16, (index / across) as u16);
        put(cells, area.x + x, area.y + y, glyph, style);
    }
    sharing
}

fn describe(mut writer: RowWriter, instance: &InstanceState) {
    let state = Status::of(instance);
    let (glyph, style, name) = state.appearance();
    writer.text(&glyph.to_string(), style).skip(1);
    if !matches!(state, Status::Busy | Status::Queued(_)) {
        writer.text(name, style).skip(GAP);
    }
    let figures = [
        (instance.connections, "connected"),
        (instance.queued, "queued"),
        (instance.busy, "in service"),
    ];
    let present = figures.into_iter().filter(|figure| figure.0 > 0);
    writer.phrases(present.map(|(count, of)| Phrase::count(grouped(count.into()), of)));
}
