//! Which view, variant and options the user has selected.

use crate::metrics::{Height, Run};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Waves,
    Latency,
    Fleet,
    Clients,
    Compare,
    Services,
}

impl View {
    pub const ALL: [Self; 6] =
        [Self::Waves, Self::Latency, Self::Fleet, Self::Clients, Self::Compare, Self::Services];

    pub fn name(self) -> &'static str {
        ["Waves", "Latency", "Fleet", "Clients", "Compare", "Services"][self as usize]
    }

    /// Those that have a tab. Services has one only where the backend has dependencies.
    pub fn of(run: &Run) -> &'static [Self] {
        let has_graph = run.variants.iter().any(|variant| variant.plan.graph.has_dependencies());
        &Self::ALL[..Self::ALL.len() - usize::from(!has_graph)]
    }

    pub fn cycled(self, steps: isize, among: &[Self]) -> Self {
        among[(self as isize + steps).rem_euclid(among.len() as isize) as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Toggle {
    Focus,
    Alternate,
    Overlay,
    Mean,
    Log,
}

#[derive(Debug, Default)]
pub struct Controls {
    pub view: View,
    pub help: bool,
    /// No variant is singled out until the user asks.
    pub selected: Option<usize>,
    /// Lines of text scrolled past.
    pub scroll: usize,
    pub focus: bool,
    pub overlay: bool,
    pub mean: bool,
    pub log: bool,
    alternate: [bool; View::ALL.len()],
}

impl Controls {
    /// Whether this view shows its alternate plot: outcomes, the heat map or work.
    pub fn alternate(&self) -> bool {
        self.alternate[self.view as usize]
    }

    pub fn height(&self) -> Height {
        if self.mean { Height::Mean } else { Height::Peak }
    }

    pub fn toggle(&mut self, toggle: Toggle) {
        if toggle == Toggle::Overlay {
            self.view = View::Waves;
        }
        *match toggle {
            Toggle::Focus => &mut self.focus,
            Toggle::Alternate => &mut self.alternate[self.view as usize],
            Toggle::Overlay => &mut self.overlay,
            Toggle::Mean => &mut self.mean,
            Toggle::Log => &mut self.log,
        } ^= true;
    }

    pub fn select(&mut self, steps: isize, variants: usize) {
        if self.view == View::Compare {
            self.scroll = self.scroll.saturating_add_signed(steps);
        } else {
            let from = self.selected.or(self.focus.then_some(0));
            let next = from.map_or(0, |selected| selected as isize + steps);
            self.selected = Some(next.rem_euclid(variants.max(1) as isize) as usize);
        }
    }
}
