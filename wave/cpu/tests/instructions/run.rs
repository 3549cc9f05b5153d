//! Runs cases on the engine, and compares what they give with their models.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use wave_cpu::{Config, Dispatch, Engine, Kernel, Source, Tier};

use crate::assemble::assemble;
use crate::suite::{CELL_BYTES, Case, Suite, Target, Wave};
use crate::support::allocate;
use crate::values::Values;

/// How many cases share a kernel.
const BATCH: usize = 16;
const TIERS: [Tier; 2] = [Tier::Interpreter, Tier::Jit];

/// The memory that kernels work on, for one kind of values.
struct Grid {
    /// Those of a wave.
    lanes: usize,
    inputs: &'static [[u64; 6]],
    /// EXEC and VCC of each wave.
    masks: &'static [[u64; 2]],
    cells: &'static mut [u8],
    results: &'static mut [u128],
}

impl Grid {
    /// Every input is there for a wave with all lanes on. For vector cases, some come again with lanes off.
    fn new(target: Target, values: Values) -> Grid {
        let (mut rng, mut generated) = (StdRng::seed_from_u64(2), values.generate());
        let lanes = if matches!(values, Values::Scalars(_)) { 1 } else { target.lanes };
        let (full_waves, all) = (generated.len() / lanes, u64::MAX >> (64 - target.lanes));
        generated.extend_from_within(..if lanes == 1 { 0 } else { 1024 });
        let (inputs, masks) = (allocate(generated.len()), allocate(generated.len() / lanes));
        inputs.copy_from_slice(&generated);
        for (wave, masks) in masks.iter_mut().enumerate() {
            let exec = match wave.checked_sub(full_waves) {
                None => all,
                Some(partial) => {
                    *[0, 1, 1 << (lanes - 1), !0xffff].get(partial).unwrap_or(&rng.random())
                }
            };
            let vcc = if wave % 8 == 7 { 0 } else { rng.random() };
            *masks = [exec & all, vcc & all];
        }
        let (cells, results) =
            (allocate(inputs.len() * CELL_BYTES), allocate(inputs.len() * BATCH));
        Grid { lanes, inputs, masks, cells, results }
    }

    /// The results of a kernel of `cases` cases: all lanes of the first, then of the next.
    fn run(&mut self, engine: &Engine, kernel: &Kernel, cases: usize) -> Vec<u128> {
        let results = &mut self.results[..cases * self.inputs.len()];
        results.fill(0);
        let arguments = [
            self.inputs.as_ptr().addr(),
            self.masks.as_ptr().addr(),
            self.cells.as_mut_ptr().expose_provenance(),
            results.as_mut_ptr().expose_provenance(),
            self.lanes | self.inputs.len() << 32,
        ];
        let dispatch = Dispatch {
            grid: [self.inputs.len() as u32, 1, 1],
            workgroup: [self.lanes as u16, 1, 1],
            lds_bytes: (self.lanes * CELL_BYTES) as u32,
            private_bytes: 2 * CELL_BYTES as u32,
            kernarg: &arguments.map(usize::to_le_bytes).concat(),
        };
        // SAFETY: the kernel writes only the cells and the results.
        unsafe { engine.run(kernel, &dispatch) }.unwrap_or_else(|fault| panic!("{fault}"));
        results.to_vec()
    }

    /// Describes the first lane in which a tier's `results` are not what the case's model says.
    fn first_difference(&self, case: &Case, results: &[&[u128]]) -> Option<String> {
        for (index, (inputs, &[exec, vcc])) in
            self.inputs.chunks(self.lanes).zip(self.masks).enumerate()
        {
            let wave = Wave { exec, vcc, inputs };
            for (id, inputs) in inputs.iter().enumerate() {
                let want = (case.model)(wave.lane(id));
                for (tier, results) in TIERS.iter().zip(results) {
                    let got = results[index * self.lanes + id];
                    if !want.accepts(case.words, got) {
                        return Some(format!(
                            "{tier} gives {got:x}, not {want:x?}, in lane {id} of EXEC {exec:x} and VCC {vcc:x}, \
                             from {inputs:x?}"
                        ));
                    }
                }
            }
        }
        None
    }
}

/// Runs a family's cases on `target`, and describes each one that fails.
fn failures(target: Target, family: fn(&mut Suite)) -> Vec<String> {
    let mut suite = Suite::new(target, family);
    let key = |case: &Case| (case.values, case.mode, case.is_compiled);
    suite.cases.sort_by_key(key);
    let alike = suite.cases.chunk_by(|x, y| key(x) == key(y));
    let batches: Vec<_> = alike.flat_map(|cases| cases.chunks(BATCH)).collect();

    if batches.is_empty() {
        return Vec::new();
    }
    let object = assemble(&suite, &batches);
    let image = allocate::<u8>(object.image_size());
    let base = image.as_ptr().addr() as u64;
    let function_pointers = object.load_into(image, base).unwrap();
    let engines =
        TIERS.map(|tier| Engine::new(Config { threads: 1, tier, ..Config::default() }).unwrap());

    let (mut grids, mut failures) = (std::collections::BTreeMap::new(), Vec::new());
    for (i, batch) in batches.iter().enumerate() {
        let name = format!("k{i}");
        let descriptor = object.variable(&format!("{name}.kd")).unwrap().unwrap().start as usize;
        let source = Source::new(&object, image, &function_pointers, &name, descriptor);
        let kernel = match Kernel::translate(&source) {
            Ok(kernel) => kernel,
            Err(error) => {
                failures.push(format!("{target}: {error}"));
                continue;
            }
        };
        let grid =
            grids.entry(batch[0].values).or_insert_with(|| Grid::new(target, batch[0].values));
        let engines = if batch[0].is_compiled { &engines[..] } else { &engines[..1] };
        let results: Vec<_> =
            engines.iter().map(|engine| grid.run(engine, &kernel, batch.len())).collect();
        for (position, case) in batch.iter().enumerate() {
            let results: Vec<_> =
                results.iter().map(|all| &all[position * grid.inputs.len()..]).collect();
            failures.extend(grid.first_difference(case, &results).map(|difference| {
                format!(
                    "{target}, {:?}: `{}`\n    {difference}",
                    case.mode,
                    case.code[1].replace('\n', ";")
                )
            }));
        }
    }
    failures
}

/// Runs a family's cases on every target.
pub fn check(family: fn(&mut Suite)) {
    let failures = Target::ALL.map(|target| failures(target, family)).concat();
    assert!(failures.is_empty(), "{} cases fail:\n{}", failures.len(), failures.join("\n"));
}
