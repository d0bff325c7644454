//! What a run is able to observe.

/// Figures, charts and views leave out the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Visibility {
    /// Which attempts belong to one call. `serve` sees only requests.
    pub calls: bool,
    /// The server's queues, work and capacity. A real target hides them.
    pub server: bool,
}

impl Visibility {
    /// That of a simulation.
    pub const FULL: Self = Self { calls: true, server: true };

    /// What the run counts.
    pub fn unit(self) -> &'static str {
        if self.calls { "call" } else { "request" }
    }
}
