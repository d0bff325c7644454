//! Which of a fleet's instances get requests: health, ejection, panic mode and slow start.

use super::fleet::Fleet;
use crate::model::settings::BalancerSpec;
use crate::policy::health::CheckStreak;
use crate::units::{KeyedRng, Nanos, Purpose};

/// Instances tried for one request before one in slow start must do.
const PICKS: u64 = 16;

impl Fleet {
    pub fn set_healthy(
        &mut self,
        index: u32,
        healthy: bool,
        spec: &BalancerSpec,
        count: u32,
        now: Nanos,
    ) {
        let instance = &mut self.instances[index as usize];
        if instance.healthy != healthy {
            self.healthy -= u32::from(instance.is_usable());
            (instance.healthy, instance.streak) = (healthy, CheckStreak::default());
            instance.warm_at = if now.is_zero() { now } else { now + spec.slow_start };
            self.healthy += u32::from(instance.is_usable());
        }
        self.update_rotation(index, spec, count);
    }

    pub fn set_ejected(&mut self, index: u32, ejected: bool, spec: &BalancerSpec, count: u32) {
        let instance = &mut self.instances[index as usize];
        self.healthy -= u32::from(instance.is_usable());
        self.ejected = self.ejected + u32::from(ejected) - u32::from(instance.ejected);
        instance.ejected = ejected;
        self.healthy += u32::from(instance.is_usable());
        self.update_rotation(index, spec, count);
    }

    pub fn set_draining(&mut self, index: u32, draining: bool, spec: &BalancerSpec, count: u32) {
        self.instances[index as usize].draining = draining;
        self.update_rotation(index, spec, count);
    }

    fn update_rotation(&mut self, index: u32, spec: &BalancerSpec, count: u32) {
        let panic_below = f64::max(
            spec.health.as_ref().map_or(0.0, |health| health.panic_below),
            spec.outlier.as_ref().map_or(0.0, |outlier| outlier.panic_below),
        );
        let panicking = f64::from(self.healthy) < panic_below * f64::from(count);
        let changed = if panicking == self.panicking {
            index..index + 1
        } else {
            0..self.instances.len() as u32
        };
        (self.panicking, self.first_warm) = (panicking, None);
        for index in changed {
            let instance = &self.instances[index as usize];
            let wanted = index < count && !instance.draining && (panicking || instance.is_usable());
            self.balancer.set_in_rotation(index, wanted);
        }
    }

    /// Picks an instance, passing over `avoid` and, in proportion, those in slow start.
    #[inline]
    pub fn pick(
        &mut self,
        spec: &BalancerSpec,
        avoid: u32,
        rng: KeyedRng,
        now: Nanos,
    ) -> Option<u32> {
        let picked = self.balancer.pick(rng)?;
        let will_do = picked != avoid && self.instances[picked as usize].warm_at <= now;
        Some(if will_do { picked } else { self.pick_again(spec, picked, avoid, rng, now) })
    }

    #[inline(never)]
    fn pick_again(
        &mut self,
        spec: &BalancerSpec,
        mut picked: u32,
        avoid: u32,
        rng: KeyedRng,
        now: Nanos,
    ) -> u32 {
        for round in 0..PICKS {
            let warm = self.instances[picked as usize].warm_at <= now;
            if picked != avoid && warm {
                break;
            }
            let rng = rng.on(Purpose::Balance).with(round);
            if picked != avoid {
                let weight = self.weight(spec, picked, now);
                if self.balancer.takes(picked, weight, rng) {
                    break;
                }
            }
            picked = self.balancer.pick_other(picked, rng);
        }
        if picked == avoid { self.balancer.after(avoid) } else { picked }
    }

    /// How far an instance is through its slow start, as a share of how far the warmest is.
    fn weight(&mut self, spec: &BalancerSpec, index: u32, now: Nanos) -> f64 {
        let warm_at = |index: &u32| self.instances[*index as usize].warm_at;
        let first_warm = *self.first_warm.get_or_insert_with(|| {
            self.balancer.rotation().iter().map(warm_at).min().unwrap_or_default()
        });
        let age = |warm_at: Nanos| (spec.slow_start - (warm_at - now)).0 as f64 + 1.0;
        age(warm_at(&index)) / age(first_warm)
    }
}
