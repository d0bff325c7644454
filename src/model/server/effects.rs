//! Which calls have had their work done, so that doing it twice is seen, or prevented.

use rustc_hash::FxHashMap;

use crate::model::slab::Handle;

/// One bit a call, for the latest 2²⁷ calls: 16 MiB at most.
const WORDS: usize = 1 << 21;

/// Times that work was done again for one group's calls of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Duplicates {
    pub group: u8,
    pub kind: u8,
    pub count: u64,
}

#[derive(Debug, Default)]
pub struct Effects {
    /// A ring, once it has grown to its full size.
    done: Vec<u64>,
    /// The words that have ever been in it.
    words: usize,
    /// For each keyed call in service, the later attempts that wait for its result.
    pub followers: FxHashMap<u32, Vec<Handle>>,
    pub duplicates: Vec<Duplicates>,
}

impl Effects {
    #[inline]
    pub fn is_done(&self, call: u32) -> bool {
        self.place(call).is_some_and(|place| self.done[place] >> (call % 64) & 1 == 1)
    }

    /// Notes that a call's work was done. True if it had been done before.
    #[inline]
    pub fn mark(&mut self, call: u32) -> bool {
        if call as usize / 64 >= self.words {
            self.extend_to(call as usize / 64 + 1);
        }
        let Some(word) = self.place(call).map(|place| &mut self.done[place]) else { return false };
        let before = *word;
        *word |= 1 << (call % 64);
        *word == before
    }

    pub fn count_duplicate(&mut self, group: u8, kind: u8) {
        match self.duplicates.iter_mut().find(|it| (it.group, it.kind) == (group, kind)) {
            Some(known) => known.count += 1,
            None => self.duplicates.push(Duplicates { group, kind, count: 1 }),
        }
    }

    #[inline]
    fn place(&self, call: u32) -> Option<usize> {
        let word = call as usize / 64;
        (word < self.words && word + WORDS >= self.words).then_some(word % WORDS)
    }

    #[cold]
    fn extend_to(&mut self, words: usize) {
        self.done.resize(words.min(WORDS), 0);
        (self.words..words).take(WORDS).for_each(|word| self.done[word % WORDS] = 0);
        self.words = words;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_takes_over_an_old_one_s_bit_is_not_done() {
        let (mut effects, later) = (Effects::default(), 7 + 64 * WORDS as u32);
        assert_eq!([effects.mark(7), effects.mark(7)], [false, true]);
        assert_eq!([effects.mark(later), effects.is_done(7)], [false, false]);
    }
}
