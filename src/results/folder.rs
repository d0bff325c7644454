//! A run's folder. It is created before the run, and can be opened at any moment after.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use serde::Serialize;

use super::attempts::{self, AttemptWriter, Batch};
use super::ordered::{OrderedFile, TrialOrder};
use super::rows::Rows;
use super::trial_key::TrialKey;
use super::{
    ATTEMPTS, CHECKS, EDGES, FORMAT_VERSION, FRAMES, GROUP_TIMESERIES, GROUPS, HEATMAP, LATENCY,
    LAYERS, REQUESTS, RUN, SERVICE_TIMESERIES, SERVICES, SUMMARY, TIMESERIES, service_tables,
    tables,
};
use crate::engine::lock;
use crate::metrics::{AttemptLog, Run, Series, VariantId};
use crate::scenario::Variant;

/// Room for the totals of an ordinary run, should the disk fill before it ends.
const RESERVED_BYTES: usize = 128 << 10;

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("{} already has files in it, and herdsim never overwrites any. Give --out a new or empty folder", .0.display())]
    Taken(PathBuf),
    #[error("cannot write results in {}: {why}. Choose another folder with --out", .path.display())]
    Unwritable { path: PathBuf, why: io::Error },
    #[error("cannot write {}: {why}", .path.display())]
    Write { path: PathBuf, why: io::Error },
}

#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    timeseries: Mutex<OrderedFile>,
    heatmap: Mutex<OrderedFile>,
    /// Only where the backend has dependencies.
    service_timeseries: Option<Mutex<OrderedFile>>,
    /// Only where there are several groups or kinds.
    group_timeseries: Option<Mutex<OrderedFile>>,
    attempts: Option<Arc<Mutex<OrderedFile>>>,
    /// The attempts that running trials have not written yet.
    batches: Mutex<Vec<Weak<Mutex<Batch>>>>,
    reserve: Mutex<Option<File>>,
    failure: Mutex<Option<FolderError>>,
}

#[derive(Serialize)]
struct RunFile<'a> {
    format_version: u32,
    valid: bool,
    /// Why it is not valid, by variant.
    faults: Vec<String>,
    #[serde(flatten)]
    run: &'a Run,
}

impl Folder {
    /// Takes `out`, or else `results/<name>-<time>`. Creating `marker` in it locks other runs out.
    pub fn claim(out: Option<&Path>, name: &str, marker: &str) -> Result<PathBuf, FolderError> {
        let try_claim = |path: PathBuf| {
            let claimed =
                fs::create_dir_all(&path).and_then(|()| match fs::read_dir(&path)?.next() {
                    Some(_) => Ok(None),
                    None => File::create_new(path.join(marker)).map(Some),
                });
            match claimed {
                Ok(Some(_)) => Ok(path),
                Err(why) if why.kind() != ErrorKind::AlreadyExists || !path.is_dir() => {
                    Err(FolderError::Unwritable { path, why })
                }
                _ => Err(FolderError::Taken(path)),
            }
        };
        if let Some(out) = out {
            return try_claim(out.into());
        }
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let name = name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
        let mut copy = 1;
        loop {
            let suffix = if copy == 1 { String::new() } else { format!("-{copy}") };
            match try_claim(Path::new("results").join(format!("{name}-{time}{suffix}"))) {
                Err(FolderError::Taken(_)) => copy += 1,
                claimed => return claimed,
            }
        }
    }

    /// Claims a folder for a run that has no trials yet.
    pub fn create(out: Option<&Path>, run: &Run, with_attempts: bool) -> Result<Self, FolderError> {
        let path = Self::claim(out, &run.info.scenario, RUN)?;
        let ordered = |name: &str, header: Rows| {
            let path = path.join(name);
            OrderedFile::create(path.clone(), &header.into_bytes())
                .map(Mutex::new)
                .map_err(|why| FolderError::Write { path, why })
        };
        let plans = || run.variants.iter().map(|variant| &variant.plan);
        let folder = Self {
            service_timeseries: plans()
                .any(|plan| plan.graph.has_dependencies())
                .then(|| ordered(SERVICE_TIMESERIES, service_tables::timeseries_header()))
                .transpose()?,
            timeseries: ordered(TIMESERIES, tables::timeseries_header(run.info.engine))?,
            heatmap: ordered(HEATMAP, tables::heatmap_header())?,
            group_timeseries: plans()
                .any(|plan| plan.groups.len() > 1 || plan.kinds.len() > 1)
                .then(|| ordered(GROUP_TIMESERIES, tables::group_timeseries_header()))
                .transpose()?,
            attempts: with_attempts
                .then(|| ordered(ATTEMPTS, Rows::with_header(attempts::COLUMNS)).map(Arc::new))
                .transpose()?,
            batches: Mutex::default(),
            reserve: Mutex::default(),
            failure: Mutex::default(),
            path,
        };
        folder.write_run_file(run)?;
        *lock(&folder.reserve) = reserve_space(&folder.path);
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where one trial's attempts go, if they are wanted.
    pub fn attempt_log(
        &self,
        variant_id: VariantId,
        variant: &Variant,
        seed: u64,
    ) -> Option<AttemptLog> {
        let file = Arc::clone(self.attempts.as_ref()?);
        let batch = Batch { file, order: (variant_id, seed), rows: Rows::default() };
        let batch = Arc::new(Mutex::new(batch));
        lock(&self.batches).push(Arc::downgrade(&batch));
        let mut writer = AttemptWriter {
            batch,
            variant: variant.name.clone(),
            settings: Arc::clone(variant.timeline.initial()),
        };
        Some(Box::new(move |row| writer.write(row)))
    }

    pub(super) fn has_attempts(&self) -> bool {
        self.attempts.is_some()
    }

    /// Takes rows of another run's `attempts.csv`, each with its trial.
    pub(super) fn attempt_copier(&self) -> impl FnMut(TrialOrder, &csv::StringRecord) + use<> {
        let file = Arc::clone(self.attempts.as_ref().expect("attempts are wanted"));
        let mut batch = Batch { file, order: TrialOrder::default(), rows: Rows::default() };
        move |order, row| batch.copy(order, row)
    }

    /// Adds a trial's rows, from number `first` on, to the time series. A failure shows at the
    /// next save.
    pub fn append_rows(&self, trial: &TrialKey, rows: &Series, first: usize) {
        type Table = fn(&TrialKey, &Series, usize, Range<usize>) -> Rows;
        let files: [(_, Table); 4] = [
            (Some(&self.timeseries), tables::timeseries),
            (self.service_timeseries.as_ref(), service_tables::timeseries),
            (self.group_timeseries.as_ref(), tables::group_timeseries),
            (trial.is_first_seed.then_some(&self.heatmap), tables::heatmap),
        ];
        for start in (0..rows.clients.len()).step_by(4096) {
            let bins = start..rows.clients.len().min(start + 4096);
            for (file, table) in files.iter().filter_map(|(file, table)| Some(((*file)?, table))) {
                let bytes = table(trial, rows, first, bins.clone()).into_bytes();
                lock(file).append((trial.variant_id, trial.seed), &bytes);
            }
        }
    }

    /// Writes the totals as they stand, so that a crash loses little.
    pub fn save(&self, run: &Run) -> Result<(), FolderError> {
        lock(&self.batches).retain(|batch| batch.upgrade().map(|it| lock(&it).flush()).is_some());
        self.each_appended(|file| file.check())?;
        self.write_totals(run)?;
        self.write_run_file(run)
    }

    /// Writes everything, or else all that fits and a `run.json` that says so.
    pub fn finish(&self, run: &Run) -> Result<(), FolderError> {
        let written = self.write_all(run);
        lock(&self.reserve).take();
        let Err(error) = written else { return Ok(()) };
        let mut partial = run.clone();
        (partial.info.complete, partial.info.unsaved) = (false, Some(error.to_string()));
        // The totals in `run.json` are worth most, so they get the reserved space first.
        drop(self.write_run_file(&partial));
        self.write_all(run)
    }

    /// `run.json` goes last, so that it never claims more than is there.
    fn write_all(&self, run: &Run) -> Result<(), FolderError> {
        let series = run.variants.iter().map(|variant| &variant.series);
        let frames: Vec<_> = series.map(|it| (&it.client_frames, &it.fleet_frames)).collect();
        let written = [
            self.write_totals(run),
            self.each_appended(OrderedFile::put_in_order),
            self.write(FRAMES, &serde_json::to_vec(&frames).expect("frames are plain data")),
        ];
        written.into_iter().collect::<Result<(), _>>()?;
        self.write_run_file(run)
    }

    fn write_totals(&self, run: &Run) -> Result<(), FolderError> {
        self.write(SUMMARY, &tables::summary(run).into_bytes())?;
        if run.variants.iter().any(|variant| !variant.checks.is_empty()) {
            self.write(CHECKS, &tables::checks(run).into_bytes())?;
        }
        self.write(GROUPS, &tables::groups(run).into_bytes())?;
        self.write(REQUESTS, &tables::requests(run).into_bytes())?;
        self.write(SERVICES, &service_tables::services(run).into_bytes())?;
        if self.service_timeseries.is_some() {
            self.write(EDGES, &service_tables::edges(run).into_bytes())?;
        }
        self.write(LAYERS, &tables::layers(run).into_bytes())?;
        self.write(LATENCY, &tables::latency(run).into_bytes())
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<(), FolderError> {
        Self::replace(self.path.join(name), bytes)
    }

    /// Replaces a file in one step, so that a reader never sees half of it.
    pub fn replace(path: PathBuf, bytes: &[u8]) -> Result<(), FolderError> {
        let draft = path.with_added_extension("draft");
        fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, &path)).map_err(|why| {
            drop(fs::remove_file(&draft));
            FolderError::Write { path, why }
        })
    }

    /// Keeps a failure to write, to be reported after the results have been printed.
    pub fn defer(&self, written: Result<(), FolderError>) {
        if let Err(error) = written {
            lock(&self.failure).get_or_insert(error);
        }
    }

    pub fn has_failed(&self) -> bool {
        lock(&self.failure).is_some()
    }

    /// The first failure that was deferred.
    pub fn take_failure(&self) -> Option<FolderError> {
        lock(&self.failure).take()
    }

    /// Removes what was written, for a run that was refused after all.
    pub fn discard(self) {
        let totals = [RUN, SUMMARY, GROUPS, REQUESTS, SERVICES, EDGES, LAYERS, LATENCY, HEATMAP];
        for name in
            totals.into_iter().chain([TIMESERIES, GROUP_TIMESERIES, SERVICE_TIMESERIES, ATTEMPTS])
        {
            drop(fs::remove_file(self.path.join(name)));
        }
        drop(fs::remove_dir(&self.path));
    }

    fn each_appended(
        &self,
        act: impl Fn(&mut OrderedFile) -> io::Result<()>,
    ) -> Result<(), FolderError> {
        let optional = self
            .group_timeseries
            .iter()
            .chain(&self.service_timeseries)
            .chain(self.attempts.as_deref());
        [&self.timeseries, &self.heatmap].into_iter().chain(optional).try_for_each(|file| {
            let mut file = lock(file);
            act(&mut file).map_err(|why| FolderError::Write { path: file.path.clone(), why })
        })
    }

    fn write_run_file(&self, run: &Run) -> Result<(), FolderError> {
        let faults = run.trials().flat_map(|(variant, trial)| {
            trial.faults().into_iter().map(|fault| format!("{}: {fault}", variant.name))
        });
        let file = RunFile {
            format_version: FORMAT_VERSION,
            valid: run.is_valid(),
            faults: faults.collect(),
            run,
        };
        self.write(RUN, &serde_json::to_vec_pretty(&file).expect("a run is plain data"))
    }
}

/// A file that holds disk space until it is dropped. It has no name, so a kill leaves nothing behind.
fn reserve_space(folder: &Path) -> Option<File> {
    let path = folder.join("reserve");
    let mut file = File::create_new(&path).ok()?;
    fs::remove_file(path).ok()?;
    // On a disk that is nearly full, a part is better than none.
    drop(file.write_all(&vec![0; RESERVED_BYTES]));
    Some(file)
}
