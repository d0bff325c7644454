//! Choosing a backend instance.

use super::least_connections::LeastConnections;
use crate::units::{KeyedRng, Purpose};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Balance {
    #[default]
    RoundRobin,
    Random,
    LeastConnections,
    TwoChoices,
}

/// The instances in rotation, and the connections open to each.
#[derive(Debug, Default)]
pub struct Balancer {
    policy: Balance,
    /// Sorted.
    rotation: Vec<u32>,
    next: usize,
    connections: Vec<u32>,
    /// Kept only for that policy.
    least: Option<LeastConnections>,
}

impl Balancer {
    pub fn configure(&mut self, policy: Balance, instances: usize) {
        if (policy, instances) == (self.policy, self.connections.len()) {
            return;
        }
        self.policy = policy;
        self.connections.resize(instances, 0);
        self.least = (policy == Balance::LeastConnections).then(|| {
            let mut least = LeastConnections::new(instances);
            self.rotation.iter().for_each(|&it| least.set(it, Some(self.connections[it as usize])));
            least
        });
    }

    pub fn set_in_rotation(&mut self, instance: u32, wanted: bool) {
        match (self.rotation.binary_search(&instance), wanted) {
            (Err(place), true) => self.rotation.insert(place, instance),
            (Ok(place), false) => drop(self.rotation.remove(place)),
            _ => return,
        }
        if let Some(least) = &mut self.least {
            least.set(instance, wanted.then(|| self.connections[instance as usize]));
        }
    }

    pub fn rotation(&self) -> &[u32] {
        &self.rotation
    }

    /// Those that an instance holds, and its requests in progress.
    pub fn connections(&self, instance: u32) -> u32 {
        self.connections[instance as usize]
    }

    #[inline]
    pub fn opened(&mut self, instance: u32) {
        self.connections[instance as usize] += 1;
        self.rank(instance);
    }

    #[inline]
    pub fn closed(&mut self, instance: u32) {
        self.connections[instance as usize] -= 1;
        self.rank(instance);
    }

    #[inline(always)]
    pub fn pick(&mut self, rng: KeyedRng) -> Option<u32> {
        match self.rotation[..] {
            [] => None,
            [only] => Some(only),
            _ => self.pick_among_several(rng),
        }
    }

    #[inline]
    fn pick_among_several(&mut self, rng: KeyedRng) -> Option<u32> {
        let count = self.rotation.len();
        Some(match self.policy {
            Balance::RoundRobin => {
                let place = if self.next < count { self.next } else { 0 };
                self.next = place + 1;
                self.rotation[place]
            }
            Balance::Random => self.draw(rng.on(Purpose::Balance)),
            Balance::LeastConnections => self.least.as_mut()?.least()?,
            Balance::TwoChoices => {
                let mut rng = rng.on(Purpose::Balance);
                let first = rng.below(count as u64) as usize;
                let second = first + 1 + rng.below(count as u64 - 1) as usize;
                let second = second.checked_sub(count).unwrap_or(second);
                let (first, second) = (self.rotation[first], self.rotation[second]);
                if self.connections[second as usize] < self.connections[first as usize] {
                    second
                } else {
                    first
                }
            }
        })
    }

    /// Picks again after `unwanted`. Least connections would repeat itself, so it picks at random.
    pub fn pick_other(&mut self, unwanted: u32, rng: KeyedRng) -> u32 {
        match self.policy {
            Balance::LeastConnections => self.draw(rng.on(Purpose::Balance)),
            _ => self.pick(rng).unwrap_or(unwanted),
        }
    }

    /// Whether an instance that was picked takes the request, when its weight is under 1.
    ///
    /// A policy that looks at load picks it again and again, so there its load is weighed too.
    pub fn takes(&self, instance: u32, weight: f64, rng: KeyedRng) -> bool {
        let load = |instance: u32| f64::from(self.connections[instance as usize]);
        let blind = matches!(self.policy, Balance::RoundRobin | Balance::Random);
        let has_room = || load(instance) <= weight * load(self.draw(rng.on(Purpose::Identity)));
        weight >= 1.0 || (rng.on(Purpose::Extra).unit() < weight && (blind || has_room()))
    }

    /// The next in the rotation, which must not be empty.
    pub fn after(&self, instance: u32) -> u32 {
        self.rotation
            [self.rotation.partition_point(|other| *other <= instance) % self.rotation.len()]
    }

    #[inline]
    fn draw(&self, mut rng: KeyedRng) -> u32 {
        self.rotation[rng.below(self.rotation.len() as u64) as usize]
    }

    #[inline]
    fn rank(&mut self, instance: u32) {
        if let Some(least) = self.least.as_mut().filter(|least| least.contains(instance)) {
            least.set(instance, Some(self.connections[instance as usize]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picks(policy: Balance, busy: u32) -> Vec<u32> {
        let mut balancer = Balancer::default();
        balancer.configure(policy, 5);
        (0..5).for_each(|instance| balancer.set_in_rotation(instance, instance != 3));
        balancer.opened(busy);
        let mut pick = |n| {
            let instance = balancer.pick(KeyedRng::new(n)).unwrap();
            balancer.opened(instance);
            balancer.closed(instance);
            instance
        };
        (0..60).map(&mut pick).collect()
    }

    #[test]
    fn round_robin_skips_what_is_out_of_rotation_but_not_what_is_busy() {
        assert_eq!(picks(Balance::RoundRobin, 1)[..6], [0, 1, 2, 4, 0, 1]);
    }

    #[test]
    fn least_connections_rotates_among_the_idle() {
        assert_eq!(picks(Balance::LeastConnections, 1)[..6], [0, 2, 4, 0, 2, 4]);
    }

    #[test]
    fn two_choices_never_picks_the_one_busiest() {
        assert!(picks(Balance::TwoChoices, 1).iter().all(|instance| [0, 2, 4].contains(instance)));
    }
}
