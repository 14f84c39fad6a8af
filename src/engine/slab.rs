//! Reusable storage for the things in flight.

use std::ops::{Index, IndexMut};

/// Refers to an item for as long as it lives, and to nothing once its slot is freed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handle(u64);

impl Handle {
    #[inline(always)]
    fn new(index: u32, generation: u32) -> Handle {
        Handle(u64::from(generation) << 32 | u64::from(index))
    }

    /// The item's slot.
    #[inline(always)]
    pub fn index(self) -> u32 {
        self.0 as u32
    }
}

struct Slot<T> {
    item: T,
    /// Odd while the slot is free.
    generation: u32,
    next_free: u32,
}

/// Items by slot number. It allocates only when more items are alive than ever before.
///
/// Generations let an event that outlives its subject find that out.
pub struct Slab<T> {
    slots: Vec<Slot<T>>,
    free: u32,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Slab { slots: Vec::new(), free: u32::MAX }
    }
}

impl<T> Slab<T> {
    /// Stores `item`.
    #[inline(always)]
    pub fn insert(&mut self, item: T) -> Handle {
        let index = self.free;
        if let Some(slot) = self.slots.get_mut(index as usize) {
            self.free = slot.next_free;
            slot.item = item;
            slot.generation = slot.generation.wrapping_add(1);
            return Handle::new(index, slot.generation);
        }
        self.slots.push(Slot { item, generation: 0, next_free: u32::MAX });
        Handle::new(self.slots.len() as u32 - 1, 0)
    }

    /// The slot that the next item will get.
    #[inline(always)]
    pub fn next_free(&self) -> u32 {
        self.free.min(self.slots.len() as u32)
    }

    /// Frees a live slot, and gives a last look at its item.
    #[inline(always)]
    pub fn remove(&mut self, index: u32) -> &T {
        let slot = &mut self.slots[index as usize];
        debug_assert!(slot.generation.is_multiple_of(2));
        slot.generation = slot.generation.wrapping_add(1);
        slot.next_free = std::mem::replace(&mut self.free, index);
        &slot.item
    }

    /// The handle of a live slot.
    #[inline(always)]
    pub fn handle(&self, index: u32) -> Handle {
        Handle::new(index, self.slots[index as usize].generation)
    }

    /// The item, if it is still alive.
    #[inline(always)]
    pub fn get(&self, handle: Handle) -> Option<&T> {
        let slot = self.slots.get(handle.index() as usize)?;
        (Handle::new(handle.index(), slot.generation) == handle).then_some(&slot.item)
    }

    /// The most items that were ever alive at once.
    pub fn peak(&self) -> usize {
        self.slots.len()
    }

    /// The slots that are in use.
    pub fn live(&self) -> Vec<u32> {
        let in_use = |index: &u32| self.slots[*index as usize].generation.is_multiple_of(2);
        (0..self.slots.len() as u32).filter(in_use).collect()
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: u32) -> &T {
        &self.slots[index as usize].item
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut T {
        &mut self.slots[index as usize].item
    }
}
