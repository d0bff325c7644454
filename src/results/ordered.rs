//! A file that trials append to as they go, and that ends up in the order of the trials.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use crate::metrics::VariantId;

/// A trial's place in the files: its variant, then its seed.
pub type TrialOrder = (VariantId, u64);

#[derive(Debug)]
pub struct OrderedFile {
    pub path: PathBuf,
    file: File,
    /// Each extent's trial, offset and length. The header has no trial, so it sorts first.
    extents: Vec<(Option<TrialOrder>, u64, u64)>,
    /// The first failure, kept for whoever can report it.
    failure: Option<io::Error>,
}

impl OrderedFile {
    pub fn create(path: PathBuf, header: &[u8]) -> io::Result<Self> {
        let mut file = File::options().read(true).write(true).create_new(true).open(&path)?;
        file.write_all(header)?;
        Ok(Self { path, file, extents: vec![(None, 0, header.len() as u64)], failure: None })
    }

    pub fn append(&mut self, order: TrialOrder, rows: &[u8]) {
        let Some((last_order, offset, length)) =
            self.extents.last_mut().filter(|_| self.failure.is_none() && !rows.is_empty())
        else {
            return;
        };
        let end = *offset + *length;
        if let Err(error) = self.file.write_all(rows) {
            // Half a row would read as a wrong number.
            self.failure = Some(self.file.set_len(end).err().unwrap_or(error));
        } else if *last_order == Some(order) {
            *length += rows.len() as u64;
        } else {
            self.extents.push((Some(order), end, rows.len() as u64));
        }
    }

    /// Reports a failed write.
    pub fn check(&self) -> io::Result<()> {
        self.failure
            .as_ref()
            .map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error.to_string())))
    }

    pub fn put_in_order(&mut self) -> io::Result<()> {
        self.check()?;
        if self.extents.is_sorted() {
            return Ok(());
        }
        let mut extents = self.extents.clone();
        extents.sort_unstable();
        let sorted_path = self.path.with_extension("sorting");
        let mut sorted = File::create(&sorted_path)?;
        let copied = extents.iter().try_for_each(|(_, offset, length)| {
            self.file.seek(SeekFrom::Start(*offset))?;
            io::copy(&mut (&self.file).take(*length), &mut sorted).map(drop)
        });
        copied
            .and_then(|()| fs::rename(&sorted_path, &self.path))
            .inspect_err(|_| drop(fs::remove_file(&sorted_path)))
    }
}
