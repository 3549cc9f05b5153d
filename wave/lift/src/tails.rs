//! Undoes the compiler's tail duplication, so that the two ways of a branch on EXEC meet where the source had them meet.
//!
//! The block that a branch skips to, which usually turns to the `else` lanes, is often repeated at the end of the code
//! that it skips. Both ways then do something, and the branch would have to be a vote of the whole wave.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::routine::{BasicBlock, Condition, Exit};

type Blocks = BTreeMap<u32, BasicBlock>;

pub(crate) fn merge_tails(blocks: &mut Blocks) {
    let mut by_destination: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
    let mut skipped_to = Vec::new();
    for (&start, block) in blocks.iter() {
        if let Some([first, _]) = destinations(blocks, &block.exit) {
            by_destination.entry(first).or_default().push(start);
        }
        if let Exit::Branch(Condition::Exec, [_, skip]) = block.exit {
            skipped_to.push((start, through_empty_blocks(blocks, skip)));
        }
    }
    for (head, tail) in skipped_to {
        let Some([destination, _]) = destinations(blocks, &blocks[&tail].exit) else { continue };
        for &copy in by_destination
            .get(&destination)
            .into_iter()
            .flatten()
            .filter(|&&copy| copy != tail && copy != head)
        {
            if let Some(exit) = shared_exit(blocks, &blocks[&tail], &blocks[&copy]) {
                let length = blocks[&tail].insts.len();
                blocks.entry(tail).and_modify(|tail| tail.exit = exit);
                blocks.entry(copy).and_modify(|copy| {
                    copy.insts.truncate(copy.insts.len() - length);
                    copy.exit = Exit::Goto(tail);
                });
            }
        }
    }
}

fn through_empty_blocks(blocks: &Blocks, start: u32) -> u32 {
    const MAX_HOPS: usize = 4;
    let next = |place: &u32| match &blocks[place] {
        BasicBlock { insts, exit: Exit::Goto(next), .. } if insts.is_empty() => Some(*next),
        _ => None,
    };
    std::iter::successors(Some(start), next).take(MAX_HOPS).last().unwrap_or(start)
}

fn destinations(blocks: &Blocks, exit: &Exit) -> Option<[u32; 2]> {
    let places = match *exit {
        Exit::Goto(next) => [next; 2],
        Exit::Branch(_, places) => places,
        _ => return None,
    };
    Some(places.map(|place| through_empty_blocks(blocks, place)))
}

/// An exit that serves both blocks, if `copy` ends with all the instructions of `tail`.
fn shared_exit(blocks: &Blocks, tail: &BasicBlock, copy: &BasicBlock) -> Option<Exit> {
    let ending = &copy.insts[copy.insts.len().checked_sub(tail.insts.len())?..];
    let is_repeated = ending
        .iter()
        .zip(&tail.insts)
        .all(|(x, y)| x.1 == y.1 && x.1.opcode.name() != "s_getpc_b64");
    let (ours, theirs) = (destinations(blocks, &tail.exit)?, destinations(blocks, &copy.exit)?);
    match (&tail.exit, &copy.exit) {
        _ if tail.insts.is_empty() || !is_repeated || ours[0] != theirs[0] => None,
        (Exit::Goto(_), Exit::Goto(_)) => Some(tail.exit.clone()),
        (Exit::Branch(first, _), Exit::Branch(second, _)) if first == second && ours == theirs => {
            Some(tail.exit.clone())
        }
        // The compiler has dropped the skip from one copy, which it does where skipping makes no difference.
        (Exit::Goto(_), skip @ Exit::Branch(Condition::Exec, _))
        | (skip @ Exit::Branch(Condition::Exec, _), Exit::Goto(_)) => Some(skip.clone()),
        _ => None,
    }
}
