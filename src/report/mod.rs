//! Presents a run: tables, a verdict, charts, and the reports that hold them.

pub(crate) mod advice;
pub(crate) mod audit;
mod breakdown;
mod chart;
pub mod document;
mod first_page;
pub mod fit;
pub mod format;
pub(crate) mod grid;
mod markdown;
mod monitoring;
pub(crate) mod notes;
mod observed;
pub(crate) mod outcome;
pub mod page;
pub mod regression;
pub mod services;
pub mod snippet;
mod statuses;
pub mod sweep;
pub(crate) mod table;
pub(crate) mod terminal;
mod tradeoff;
mod trouble;
pub mod verdict;
pub(crate) mod words;
