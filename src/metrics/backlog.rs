//! Whether a trial ends while it is still working off a backlog.

use super::plan::Plan;
use super::series::Series;
use crate::model::clients::ClientTally;

/// The backlog is read at these shares of the run.
const READINGS: [f64; 4] = [0.7, 0.8, 0.9, 1.0];
/// A fall is no chance beyond this many standard deviations of the calls that came meanwhile.
const CHANCE: f64 = 2.0;
/// Open calls also get fewer as their clients give up, which is no progress.
const FEW_LOST: f64 = 0.01;

impl Series {
    /// Whether the servers' queues or the clients' open calls fell through each of the last three
    /// tenths of the run, all after the last fault.
    pub fn is_draining(&self, plan: &Plan) -> bool {
        let bins = READINGS.map(|share| (self.clients.len() as f64 * share) as usize);
        if bins[0] == 0 || plan.fault_end() > Some(plan.bin.times(bins[0] as u64)) {
            return false;
        }
        let since: ClientTally = self.clients[bins[0]..].iter().map(|bin| bin.tally).sum();
        let falls = |level: fn(&Self, usize) -> u64| {
            let levels = bins.map(|bin| level(self, bin - 1));
            levels.is_sorted_by(|earlier, later| earlier > later)
                && levels[3] > 0
                && (levels[0] - levels[3]) as f64 > CHANCE * (since.calls as f64).sqrt()
        };
        let few_give_up = since.gave_up as f64 <= FEW_LOST * since.succeeded as f64;
        falls(Self::queued) || (few_give_up && falls(|it, bin| it.clients[bin].open_calls()))
    }

    /// At all services, for a worker or for a pool.
    fn queued(&self, bin: usize) -> u64 {
        match self.services.get(bin) {
            Some(all) => all.iter().map(|it| u64::from(it.queued + it.pool_waiting)).sum(),
            None => self.server.get(bin).map_or(0, |backend| backend.queued.into()),
        }
    }
}
