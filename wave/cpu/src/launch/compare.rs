//! Checks the JIT against the interpreter on a real dispatch, before it runs.

use std::sync::atomic::Ordering::Relaxed;

use wave_ir::Op;

use super::{DefaultFloatMode, Launch};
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
        let is_repeatable =
            !self.kernel.yields && !self.kernel.function.contains(|op| op == Op::Clock);
        if is_repeatable {
            let _floats = DefaultFloatMode::enter();
            let numbers = [0, self.total / 2, self.total - 1];
            numbers
                .into_iter()
                .flat_map(|number| self.ids(number..number + 1))
                .try_for_each(|id| self.compare_group(id))?;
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

    fn compare_group(&self, id: [u32; 3]) -> Result<(), Fault> {
        let (size, Some(code)) = self.size_and_code(id) else { return Ok(()) };
        let (mut interpreted, mut compiled) =
            (self.seat(None, None)?, self.seat(None, Some(code))?);
        interpreted.workspace.group.journal = Some(Box::default());
        interpreted.workspace.group.begin(id, size);
        self.advance(&mut interpreted)?;
        let journal = interpreted.workspace.group.journal.take().unwrap_or_default();
        // SAFETY: memory that a dispatch uses stays mapped until it is over.
        let expected = unsafe { journal.undo() };

        compiled.workspace.group.begin(id, size);
        self.advance(&mut compiled)?;
        // SAFETY: as above.
        let actual = unsafe { journal.undo() };
        let Some((expected, actual)) =
            expected.iter().zip(&actual).find(|(expected, actual)| expected != actual)
        else {
            return Ok(());
        };
        let kind = FaultKind::TiersDisagree {
            address: expected.place.addr() as u64,
            values: [expected.value, actual.value],
        };
        Err(Fault { workgroup: id, ..self.kernel.fault(kind) })
    }
}
