//! A live run from start to end: its batches and seeds, and its files as it goes.

mod before;
pub mod clients_only;
pub mod real_backend;
mod saving;
mod timetable;

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

pub use self::before::SetupFailure;
use self::saving::save_rows;
use self::timetable::Slot;
pub use self::timetable::{Gap, Timetable};
use crate::engine::live::{
    self, ClientProfile, Control, LiveState, Mode, TrialSpec, TrialStage, UnsavedRows,
    VariantSnapshot,
};
use crate::engine::lock;
use crate::metrics::{Record, Run, VariantId};
use crate::results::{Folder, FolderError, Manifest};
use crate::scenario::Variant;
use crate::study::checks;
use crate::units::Secret;

const SAVE_EVERY: Duration = Duration::from_secs(1);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

pub struct SessionOptions {
    pub mode: Mode,
    /// The variants, by number, that run together.
    pub batches: Vec<Vec<VariantId>>,
    pub seeds: u32,
    /// Whether to check the verdict on further seeds, in virtual time.
    pub checks: bool,
    /// Between batches.
    pub pause: Duration,
    /// Whether being stopped is its natural end.
    pub open_ended: bool,
}

/// One thread runs it, while another may show it and add events to it.
pub struct Session {
    pub options: SessionOptions,
    pub control: Control<'static>,
    pub live: Mutex<LiveState>,
    /// As manual events have left them.
    pub variants: Mutex<Vec<Variant>>,
    /// A shell command that sets the target up for each variant and seed.
    pub before: Option<Secret>,
    /// Only on a shard.
    pub shard: Option<(Timetable, Manifest)>,
    /// Why the run stopped, if the target could not be set up.
    pub setup_failure: OnceLock<SetupFailure>,
}

/// What is worth a line where there is no screen.
pub enum Progress<'a> {
    /// `--before` is run for this variant.
    SettingUp(&'a str),
    Pausing,
    /// A shard waits for a trial that starts at this Unix time.
    Scheduled(u64),
    Connecting,
    Running,
}

/// A batch under one seed.
struct Turn<'a> {
    batch: &'a [VariantId],
    /// The seed's place, from 0.
    round: u32,
    /// On a shard, its times, and how it has missed them.
    slot: Option<Slot>,
    faults: Vec<String>,
}

/// Absent while the screen shows the run.
type Printer<'a> = Option<&'a dyn Fn(Progress)>;

impl Session {
    /// `run` has no trials yet.
    pub fn new(
        run: Run,
        variants: &[Variant],
        control: Control<'static>,
        options: SessionOptions,
    ) -> Self {
        let snapshots = vec![VariantSnapshot::default(); variants.len()];
        let live =
            LiveState { run, snapshots, round: (1, options.seeds), saved: None, over: false };
        let (live, variants) = (Mutex::new(live), Mutex::new(variants.into()));
        Self {
            options,
            control,
            live,
            variants,
            before: None,
            shard: None,
            setup_failure: OnceLock::new(),
        }
    }

    /// Gives the whole run and, for `serve`, how its clients behaved.
    pub fn run(&self, folder: &Folder, print: Printer) -> io::Result<(Run, Vec<ClientProfile>)> {
        let (mut total, mut conduct) = (lock(&self.live).run.clone(), Vec::new());
        if let Some((_, manifest)) = &self.shard {
            folder.save_manifest(manifest).map_err(io::Error::other)?;
        }
        for round in (0..self.options.seeds).take_while(|_| !self.is_stopped()) {
            for (batch, index) in self.options.batches.iter().zip(0..) {
                let slot = self.shard.as_ref().map(|shard| shard.0.slot(round, batch[0]));
                let mut turn = Turn { batch, round, slot, faults: Vec::new() };
                let set_up = match &self.before {
                    _ if self.is_stopped() => None,
                    Some(command) => self.set_up(command, &mut turn, &mut total, print),
                    None if (round, index) == (0, 0) && slot.is_none() => None,
                    None => {
                        self.pause(&turn, print);
                        None
                    }
                };
                if !self.is_stopped() {
                    let mode = set_up.as_ref().unwrap_or(&self.options.mode);
                    conduct = (self.run_batch(turn, mode, &total, folder, print))
                        .inspect_err(|_| self.control.stop.store(true, Relaxed))?;
                }
            }
            self.close_round(round, &mut total, print.is_none());
        }
        if self.options.checks {
            let variants = lock(&self.variants).clone();
            checks::add_to(&mut total, &variants, self.control.stop);
        }
        Ok((total, conduct))
    }

    fn is_stopped(&self) -> bool {
        self.control.stop.load(Relaxed)
    }

    /// Runs `--before`, lets the server settle, and gives the target as it then answers. If that
    /// fails, the run stops.
    fn set_up(
        &self,
        command: &Secret,
        turn: &mut Turn,
        total: &mut Run,
        print: Printer,
    ) -> Option<Mode> {
        let (Mode::Target { target, identity }, &[variant_id]) = (&self.options.mode, turn.batch)
        else {
            unreachable!("a real server gets one variant at a time")
        };
        let Variant { name, seed, .. } = lock(&self.variants)[variant_id].clone();
        let (seed, mut target) = (seed.wrapping_add(turn.round.into()), target.clone());
        lock(&self.live).snapshots[variant_id].stage = TrialStage::Pausing;
        turn.slot.and_then(|slot| slot.free_at).inspect(|time| self.wait_until(*time));
        let is_first = self.shard.as_ref().is_none_or(|shard| shard.0.shard.index() == 0);
        let mut ran = Ok(());
        if is_first && !self.is_stopped() {
            print.inspect(|print| print(Progress::SettingUp(&name)));
            ran = before::run(command, &name, seed, self.control.stop);
            turn.faults.extend(turn.slot.and_then(|slot| slot.overrun(SystemTime::now())));
        }
        let ready = ran.and_then(|()| {
            self.pause(turn, print);
            let checked = if self.is_stopped() { Ok(()) } else { target.check_all() };
            let why = |why| format!("after --before, {why}");
            checked.map_err(|it| SetupFailure { why: why(it), output: String::new() })
        });
        let Err(mut failure) = ready else {
            return Some(Mode::Target { target, identity: identity.clone() });
        };
        failure.why = format!("The run stopped at variant {name}, seed {seed}: {}.", failure.why);
        total.info.notes.push(failure.why.clone());
        lock(&self.live).snapshots[variant_id].stage = TrialStage::Done;
        self.setup_failure.get_or_init(|| failure);
        self.control.stop.store(true, Relaxed);
        None
    }

    fn pause(&self, turn: &Turn, print: Printer) {
        let (until, progress) = match turn.slot {
            Some(slot) => (slot.connect_at, Progress::Scheduled(slot.epoch)),
            None => (SystemTime::now() + self.options.pause, Progress::Pausing),
        };
        if let Some(print) = print.filter(|_| until > SystemTime::now() && !self.is_stopped()) {
            print(progress);
        }
        let show =
            |stage| turn.batch.iter().for_each(|&it| lock(&self.live).snapshots[it].stage = stage);
        show(if turn.slot.is_some() { TrialStage::Waiting } else { TrialStage::Pausing });
        self.wait_until(until);
        show(TrialStage::Waiting);
    }

    fn wait_until(&self, time: SystemTime) {
        while SystemTime::now() < time && !self.is_stopped() {
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// `total` holds the seeds that are done.
    fn run_batch(
        &self,
        Turn { batch, round, slot, faults }: Turn,
        mode: &Mode,
        total: &Run,
        folder: &Folder,
        print: Printer,
    ) -> io::Result<Vec<ClientProfile>> {
        let all = lock(&self.variants).clone();
        let spec = |&variant_id: &VariantId| {
            let (variant, seed) =
                (all[variant_id].clone(), all[variant_id].seed.wrapping_add(round.into()));
            let (log, start_at) =
                (folder.attempt_log(variant_id, &variant, seed), slot.map(|it| it.epoch));
            TrialSpec { variant_id, variant, seed, log, start_at, shard_faults: faults.clone() }
        };
        let (mut next_save, mut next_line) = (Instant::now(), Instant::now() + PROGRESS_EVERY);
        let mut explain_wait = Some(Instant::now() + Duration::from_secs(1));
        let mut saved: Result<(), FolderError> = Ok(());
        let tick = |rows: &mut [UnsavedRows]| {
            let now = Instant::now();
            if now >= next_save && saved.is_ok() {
                let live = lock(&self.live);
                saved = save_rows(folder, rows, &all, &live.run, self.control.epoch())
                    .and_then(|()| folder.save(if round == 0 { &live.run } else { total }));
                next_save = now + SAVE_EVERY;
            }
            let is_connecting = |it: &VariantSnapshot| it.stage == TrialStage::Connecting;
            if explain_wait.take_if(|at| now >= *at).is_some()
                && lock(&self.live).snapshots.iter().any(is_connecting)
            {
                print.inspect(|print| print(Progress::Connecting));
            }
            if now >= next_line {
                print.inspect(|print| print(Progress::Running));
                next_line = now + PROGRESS_EVERY;
            }
            saved.is_ok()
        };
        let specs = batch.iter().map(spec).collect();
        let (mut rows, conduct) = live::run_batch(specs, mode, &self.control, &self.live, tick)?;
        let rest = save_rows(folder, &mut rows, &all, &lock(&self.live).run, self.control.epoch());
        let saved = saved.and(rest);
        self.control.stop.fetch_or(saved.is_err(), Relaxed);
        folder.defer(saved);
        Ok(conduct)
    }

    /// Moves the live state's trials into the total.
    fn close_round(&self, round: u32, total: &mut Run, on_screen: bool) {
        let SessionOptions { seeds, open_ended, .. } = self.options;
        let live = &mut *lock(&self.live);
        for (shown, total) in live.run.variants.iter_mut().zip(&mut total.variants) {
            let (of_first, rows_per_bin) = (total.plan.rows_per_bin, shown.plan.rows_per_bin);
            (total.plan, total.scenario) = (shown.plan.clone(), shown.scenario.clone());
            total.plan.set_rows_per_bin(of_first);
            let Some(mut trial) = shown.trials.first().cloned() else { continue };
            trial.clients.recording = None;
            if open_ended && trial.halted.is_none() {
                (total.plan.duration, trial.complete) = (trial.clients.elapsed, true);
            }
            // The screen keeps the last seed until the whole run replaces it.
            let record = if round + 1 == seeds && on_screen {
                Record { trial, series: shown.series.clone(), latency: shown.latency.clone() }
            } else {
                shown.trials.clear();
                shown.plan.set_rows_per_bin(1);
                Record {
                    trial,
                    series: std::mem::take(&mut shown.series),
                    latency: std::mem::take(&mut shown.latency),
                }
            };
            total.add_folded(record, rows_per_bin);
        }
        if round + 1 < seeds && !self.is_stopped() {
            live.round.0 += 1;
            live.snapshots.fill(VariantSnapshot::default());
        }
    }
}
