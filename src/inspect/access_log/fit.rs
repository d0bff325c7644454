//! Whether a file is in the format at all, judged from all of its lines.

use std::net::IpAddr;

use rustc_hash::FxHashSet;

use super::fields::{Fields, ip};
use super::guess::{self, Mixture, Resemblance};
use super::{LogError, Skip};

/// Lines kept from those that do not fit, to say what they resemble.
const SAMPLES: usize = 16;

#[derive(Default)]
pub(super) struct Fit {
    fitting: u64,
    misfits: u64,
    samples: Vec<String>,
    /// Lines with an address before the client's; one of them; and the distinct values of each.
    doubled: u64,
    doubled_sample: String,
    first_addresses: FxHashSet<IpAddr>,
    second_addresses: FxHashSet<IpAddr>,
}

impl Fit {
    pub fn fits(&mut self, line: &str, fields: &Fields) {
        self.fitting += 1;
        if let Some(first) = fields.prefix_address {
            if self.doubled == 0 {
                self.doubled_sample = line.into();
            }
            self.doubled += 1;
            self.first_addresses.insert(first);
            self.second_addresses.extend(fields.address().and_then(ip));
        }
    }

    pub fn misfits(&mut self, line: &str) -> Skip {
        self.misfits += 1;
        if self.samples.len() < SAMPLES {
            self.samples.push(line.into());
        }
        Skip::Misfit
    }

    /// Refuses a file in which over a tenth of the requests are in another format. An error log
    /// among access logs is not one: its lines are only counted.
    pub fn check(self, name: &str) -> Result<(), LogError> {
        let (mut others, mut requests) = (Vec::<Resemblance>::new(), 0);
        for (line, guess) in
            self.samples.iter().filter_map(|it| Some((it, guess::resemblance(it)?)))
        {
            requests += 1;
            if !others.iter().any(|known| *known == guess || known.fits(line)) {
                others.push(guess);
            }
        }
        let lost = self.misfits * requests / self.samples.len().max(1) as u64;
        match others.len() {
            0 => {}
            1 if self.fitting == 0 => {
                return Err(LogError::OtherFormat(name.into(), others.remove(0)));
            }
            _ if self.fitting == 0 => return Err(LogError::Mixed(name.into(), Mixture(others))),
            // The last line of a log that is still being written may be cut short.
            _ if lost > 1 && 9 * lost > self.fitting => {
                return Err(LogError::PartlyOther(name.into(), Mixture(others)));
            }
            _ => {}
        }
        // A server has fewer addresses than clients, so a first field that varies less is its own.
        let is_server = self.first_addresses.len() < self.second_addresses.len().max(2);
        // A list of addresses in that place, which fits no layout, shows that it is a forwarded one.
        let starts_with_a_list = |line: &String| {
            line.split_whitespace().next().and_then(|word| ip(word.strip_suffix(',')?)).is_some()
        };
        let is_doubtful = (2 * self.doubled > self.fitting && !is_server)
            || (self.doubled > 0 && self.samples.iter().any(starts_with_a_list));
        match guess::sketch(&self.doubled_sample).map(Resemblance::Sketch) {
            Some(sketch) if is_doubtful => Err(LogError::TwoAddresses(name.into(), sketch)),
            _ => Ok(()),
        }
    }
}
