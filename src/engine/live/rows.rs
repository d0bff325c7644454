//! A running trial's rows, on their way from its two halves to the files and to the screen.

use crate::metrics::{Folding, Series, VariantId, VariantRun};

/// A trial's rows that are whole and not yet in the files.
#[derive(Debug)]
pub struct UnsavedRows {
    pub variant_id: VariantId,
    pub seed: u64,
    saved: usize,
    rows: Series,
}

impl UnsavedRows {
    pub(super) fn new(variant_id: VariantId, seed: u64) -> Self {
        Self { variant_id, seed, saved: 0, rows: Series::default() }
    }

    /// The number of the first row, and the rows.
    pub fn take(&mut self) -> (usize, Series) {
        let first = self.saved;
        self.saved += self.rows.clients.len();
        (first, std::mem::take(&mut self.rows))
    }
}

/// Pairs what the halves report, since a row needs both.
#[derive(Debug)]
pub(super) struct RowPairer {
    pub reported: Series,
    has_server: bool,
    folding: Folding,
}

impl RowPairer {
    pub fn with_server(folding: Folding) -> Self {
        Self { reported: Series::default(), has_server: true, folding }
    }

    pub fn clients_only(folding: Folding) -> Self {
        Self { has_server: false, ..Self::with_server(folding) }
    }

    /// Passes on the rows that both halves have reported.
    pub fn pass_on(&mut self, unsaved: &mut UnsavedRows, shown: &mut VariantRun) {
        let Series { clients, server, .. } = &self.reported;
        let whole = if self.has_server { clients.len().min(server.len()) } else { clients.len() };
        let mut rows = self.reported.take_rows(whole);
        unsaved.rows.append(rows.clone());
        rows.client_frames = std::mem::take(&mut self.reported.client_frames);
        rows.fleet_frames = std::mem::take(&mut self.reported.fleet_frames);
        self.folding.add(rows, &mut shown.plan, &mut shown.series);
    }

    /// Passes on the rest of the clients' rows. A server that was stopped a moment after them may
    /// have begun another, which is dropped.
    pub fn finish(&mut self, unsaved: &mut UnsavedRows, shown: &mut VariantRun) {
        self.has_server = false;
        self.pass_on(unsaved, shown);
        self.folding.finish(&mut shown.plan, &mut shown.series);
    }
}
