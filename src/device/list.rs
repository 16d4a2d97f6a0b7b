//! An operation's commands, with what the queue has to know about each.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::journal::Origin;
use super::poison::PoisonCell;
use super::pool::Allocation;
use crate::backend::{Argument, Bytes, Command};

/// The launch number in a ticket that cannot know its own, as in a sequence.
pub(super) const REPLAYED: u32 = u32::MAX;

/// A command's use of an allocation, which also keeps it out of the pool.
#[derive(Clone)]
pub(super) struct Access {
    pub allocation: Arc<Allocation>,
    pub is_whole: bool,
}

pub(super) type Accesses = SmallVec<[Access; 3]>;

#[derive(Clone, Default)]
pub(super) struct Effects {
    pub read: Accesses,
    pub written: Accesses,
    /// `None` for all but a launch. Those replace what they write.
    pub origin: Option<Origin>,
    /// The argument that tells a checked kernel which launch it is.
    pub ticket: Option<usize>,
}

/// Commands that are submitted whole: no other thread's come between them.
///
/// Only this module's parent makes them, from arguments that it has checked, so a driver may trust them.
#[derive(Clone, Default)]
pub(super) struct CommandList {
    commands: SmallVec<[Command; 1]>,
    effects: SmallVec<[Effects; 1]>,
    /// Of the memory that it writes before it reads, so that one run's fault does not poison the next.
    pub scratch: Vec<PoisonCell>,
    /// Of a list that is being recorded.
    pub attachment: Option<Arc<dyn super::Attachment>>,
}

impl CommandList {
    pub fn of(mut command: Command, effects: Effects) -> Self {
        stamp(&mut command, &effects, REPLAYED);
        Self {
            commands: smallvec![command],
            effects: smallvec![effects],
            scratch: Vec::new(),
            attachment: None,
        }
    }

    pub fn push(&mut self, mut command: Command, effects: Effects) {
        stamp(&mut command, &effects, REPLAYED);
        self.commands.push(command);
        self.effects.push(effects);
    }

    /// Leaves `other` empty.
    pub fn append(&mut self, other: &mut Self) {
        // An operation that has a second command is likely to have several.
        if self.commands.len() == 1 {
            self.commands.reserve(7);
            self.effects.reserve(7);
        }
        self.commands.append(&mut other.commands);
        self.effects.append(&mut other.effects);
        self.scratch.append(&mut other.scratch);
    }

    pub fn commands(&self) -> &[Command] {
        &self.commands
    }

    pub fn effects(&self) -> &[Effects] {
        &self.effects
    }

    /// A list for each command.
    pub fn split(mut self) -> impl Iterator<Item = Self> {
        let each = self.commands.into_iter().zip(self.effects);
        each.map(move |(command, effects)| Self {
            scratch: std::mem::take(&mut self.scratch),
            ..Self::of(command, effects)
        })
    }

    pub fn is_checked(&self) -> bool {
        self.effects.iter().any(|effects| effects.ticket.is_some())
    }

    /// Tells the checked launches their numbers, given that of the first launch.
    pub fn number_from(&mut self, first: u32) {
        let each = self.commands.iter_mut().zip(&self.effects);
        for ((command, effects), number) in each.filter(|(it, _)| it.is_launch()).zip(first..) {
            stamp(command, effects, number);
        }
    }
}

fn stamp(command: &mut Command, effects: &Effects, number: u32) {
    if let (Command::Launch(dispatch), Some(index), Some(origin)) =
        (command, effects.ticket, &effects.origin)
        && let Argument::Bytes(ticket) = &mut dispatch.arguments[index]
    {
        *ticket = Bytes::from_slice(bytemuck::bytes_of(&[origin.id, number, 0, 0]));
    }
}
