//! Presents a run: tables, a verdict, charts, and the reports that hold them.

pub(crate) mod advice;
pub(crate) mod answer;
pub(crate) mod audit;
mod breakdown;
mod chart;
pub mod document;
mod first_page;
pub(crate) mod fit;
pub mod format;
pub(crate) mod grid;
mod markdown;
mod monitoring;
pub(crate) mod notes;
mod observed;
pub(crate) mod page;
pub(crate) mod regression;
pub(crate) mod sentences;
pub(crate) mod services;
pub mod snippet;
mod statuses;
pub(crate) mod summary;
pub mod sweep;
pub(crate) mod table;
pub(crate) mod terminal;
pub(crate) mod words;
