//! The long-lived connections that the backend's instances hold.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::job::NOWHERE;
use crate::model::slab::{Handle, Slab};
use crate::units::Nanos;

#[derive(Clone, Copy, Debug)]
pub struct Held {
    pub client: u32,
    /// `NOWHERE` once a deploy has replaced the instance that still drains it.
    pub instance: u32,
    /// In its instance's list.
    place: u32,
}

#[derive(Debug, Default)]
pub struct Connections {
    all: Slab<Held>,
    by_instance: Vec<Vec<Handle>>,
    /// When their lifetimes end. A timer for each would take twice the room, and stay after it closed.
    ends: BinaryHeap<Reverse<(Nanos, Handle)>>,
    /// When the timer for the first of those is due, if one is set.
    pub next_end: Option<Nanos>,
    /// Those that the server has closed, with their clients, until the engine has been told.
    pub closed: Vec<(Handle, u32)>,
    /// The instance that is next to be given one that exists when the run begins.
    pub next_to_adopt: u32,
}

impl Connections {
    pub fn open(&mut self, client: u32, instance: u32) -> Handle {
        if self.by_instance.len() <= instance as usize {
            self.by_instance.resize_with(instance as usize + 1, Vec::new);
        }
        let list = &mut self.by_instance[instance as usize];
        *list.push_mut(self.all.insert(Held { client, instance, place: list.len() as u32 }))
    }

    /// `None` if it has been removed already.
    pub fn remove(&mut self, id: Handle) -> Option<Held> {
        let held = *self.all.discard(id)?;
        if let Some(list) = self.by_instance.get_mut(held.instance as usize) {
            list.swap_remove(held.place as usize);
            if let Some(moved) = list.get(held.place as usize) {
                self.all[*moved].place = held.place;
            }
        }
        // In a storm, the calls to reconnect need the room.
        if self.ends.len() > 2 * self.all.count() {
            self.ends.retain(|end| self.all.contains(end.0.1));
            self.ends.shrink_to_fit();
        }
        Some(held)
    }

    pub fn end_at(&mut self, id: Handle, at: Nanos) {
        if self.ends.len() == self.ends.capacity() {
            self.ends.retain(|end| self.all.contains(end.0.1));
            self.ends.reserve_exact(self.ends.len() / 4 + 1);
        }
        self.ends.push(Reverse((at, id)));
    }

    pub fn first_end(&self) -> Option<Nanos> {
        self.ends.peek().map(|end| end.0.0)
    }

    /// One whose lifetime is over. It may have been closed already.
    pub fn pop_ended(&mut self, now: Nanos) -> Option<Handle> {
        self.first_end()
            .filter(|first| *first <= now)
            .and_then(|_| self.ends.pop())
            .map(|end| end.0.1)
    }

    pub fn count(&self) -> usize {
        self.all.count()
    }

    pub fn of(&self, instance: u32) -> &[Handle] {
        self.by_instance.get(instance as usize).map_or(&[], Vec::as_slice)
    }

    /// Instance by instance, and then those of none.
    pub fn iter(&self) -> impl Iterator<Item = Handle> {
        let detached = self.all.iter().filter(|(_, held)| held.instance == NOWHERE);
        self.by_instance.iter().flatten().copied().chain(detached.map(|(id, _)| id))
    }

    /// Leaves an instance's connections open, but no longer its own.
    pub fn detach(&mut self, instance: u32) {
        let list = self.by_instance.get_mut(instance as usize).map(std::mem::take);
        list.into_iter().flatten().for_each(|id| self.all[id].instance = NOWHERE);
    }
}
