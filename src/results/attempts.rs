//! `attempts.csv`: a row for every attempt, written as they end.

use std::sync::{Arc, Mutex};

use super::ordered::{OrderedFile, TrialOrder};
use super::rows::Rows;
use crate::engine::lock;
use crate::metrics::AttemptRow;
use crate::model::settings::Settings;
use crate::policy::outcome::Outcome;

pub(super) const COLUMNS: [&str; 9] =
    ["variant", "seed", "group", "client", "call", "attempt", "sent_s", "done_s", "outcome"];

const BATCH_BYTES: usize = 128 << 10;

/// Rows of one trial on their way to the file. Dropping it writes what is left.
pub(super) struct Batch {
    pub file: Arc<Mutex<OrderedFile>>,
    pub order: TrialOrder,
    pub rows: Rows,
}

/// One trial's writer.
pub(super) struct AttemptWriter {
    /// Shared with the folder, which writes it out at each save.
    pub batch: Arc<Mutex<Batch>>,
    pub variant: String,
    pub settings: Arc<Settings>,
}

impl AttemptWriter {
    pub(super) fn write(&mut self, row: &AttemptRow) {
        let group = &self.settings.groups[usize::from(row.group)];
        let batch = &mut *lock(&self.batch);
        let rows = batch.rows.text(&self.variant).count(batch.order.1).text(&group.name);
        rows.count(u64::from(row.client) + 1);
        rows.count(u64::from(row.call) + 1).count(row.attempt.into()).seconds(row.sent);
        match row.end {
            Some((done, Outcome::Status(status))) => rows.seconds(done).count(status.into()),
            Some((done, outcome)) => rows.seconds(done).figure(outcome),
            None => rows.text("").text("unfinished"),
        };
        batch.end_row();
    }
}

impl Batch {
    /// Adds a row that has been written before.
    pub(super) fn copy(&mut self, order: TrialOrder, row: &csv::StringRecord) {
        if order != self.order {
            self.flush();
            self.order = order;
        }
        row.iter().for_each(|field| _ = self.rows.text(field));
        self.end_row();
    }

    fn end_row(&mut self) {
        self.rows.end();
        if self.rows.size() >= BATCH_BYTES {
            self.flush();
        }
    }

    pub(super) fn flush(&mut self) {
        let bytes = std::mem::take(&mut self.rows).into_bytes();
        lock(&self.file).append(self.order, &bytes);
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.flush();
    }
}
