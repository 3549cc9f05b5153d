//! Checks the JIT against the interpreter on a real dispatch, before it runs.

use std::sync::atomic::Ordering::Relaxed;

use wave_ir::{Access, Op};

use super::{DefaultFloatMode, Launch, Seat};
use crate::fault::{Fault, FaultKind};

/// How many dispatches of each kernel and workgroup size are checked.
const DISPATCHES: u64 = 3;

impl Launch<'_> {
    /// Runs the first, the middle and the last workgroup both ways, undoing each run.
    pub(crate) fn compare_tiers(&self) -> Result<(), Fault> {
        let earlier = self.variant.comparisons.fetch_add(1, Relaxed);
        if earlier >= DISPATCHES || self.total == 0 {
            return Ok(());
        }
        // What it reads of others, or of the time, would not be the same twice.
        let looks_outside =
            |op| matches!(op, Op::Clock | Op::Sleep | Op::Load(Access { coherent: true, .. }));
        let mut is_repeatable = !self.kernel.function.contains(looks_outside);
        let _floats = DefaultFloatMode::enter();
        for id in [0, self.total / 2, self.total - 1]
            .into_iter()
            .flat_map(|number| self.ids(number..number + 1))
        {
            is_repeatable = is_repeatable && self.compare_group(id)?;
        }
        if earlier == 0 {
            let verdict = if is_repeatable {
                "agree on"
            } else {
                "cannot be compared, since it waits or reads the clock, on"
            };
            (self.engine.notify)(&format!(
                "interpreter and JIT {verdict} kernel {}",
                self.kernel.name()
            ));
        }
        Ok(())
    }

    /// Runs a workgroup with no other beside it, and says whether it ended rather than went on waiting.
    fn run_alone(&self, seat: &mut Seat<'_>) -> Result<bool, Fault> {
        const MAX_TURNS: usize = 100_000;
        (0..MAX_TURNS)
            .map(|_| self.advance(seat))
            .find(|outcome| *outcome != Ok(false))
            .unwrap_or(Ok(false))
    }

    /// Says whether the workgroup could be compared.
    fn compare_group(&self, id: [u32; 3]) -> Result<bool, Fault> {
        let (size, Some(code)) = self.size_and_code(id) else { return Ok(true) };
        let (mut interpreted, mut compiled) =
            (self.seat(None, None)?, self.seat(None, Some(code))?);
        interpreted.workspace.group.journal = Some(Box::default());
        interpreted.workspace.group.begin(id, size);
        let has_ended = self.run_alone(&mut interpreted)?;
        let journal = interpreted.workspace.group.journal.take().unwrap_or_default();
        // SAFETY: memory that a dispatch uses stays mapped until it is over.
        let expected = unsafe { journal.undo() };
        if !has_ended {
            return Ok(false);
        }

        compiled.workspace.group.begin(id, size);
        self.run_alone(&mut compiled)?;
        // SAFETY: as above.
        let actual = unsafe { journal.undo() };
        let Some((expected, actual)) =
            expected.iter().zip(&actual).find(|(expected, actual)| expected != actual)
        else {
            return Ok(true);
        };
        let kind = FaultKind::TiersDisagree {
            address: expected.place.addr() as u64,
            values: [expected.value, actual.value],
        };
        Err(Fault { workgroup: id, ..self.kernel.fault(kind) })
    }
}
