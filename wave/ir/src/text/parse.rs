//! Parsing. Values and blocks may have any names; commas, colons, `=` and `*` are only decoration.

use std::str::FromStr;

use cranelift_entity::{EntityRef, PrimaryMap};
use rustc_hash::FxHashMap;

use crate::function::BlockData;
use crate::verify::verify_shape;
use crate::{
    Access, Alu, AtomicOp, Axis, Block, Element, Function, Half, Input, Inst, Op, Segment, Space,
    Terminator, Trap, Type, Value, VerifyError, Width, verify,
};

/// Why a text is not a function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    /// A line is malformed, or names something that does not exist.
    #[error("line {line}: cannot read `{text}`")]
    Syntax {
        /// Its number, from 1.
        line: usize,
        /// What it says.
        text: String,
    },
    /// The function breaks a rule of the IR.
    #[error(transparent)]
    Invalid(#[from] VerifyError),
}

enum Statement<'t> {
    WaveSize(&'t str),
    Label(&'t str),
    Inst { result: Option<(&'t str, &'t str)>, op: &'t str, args: Vec<&'t str> },
    Terminator(Vec<&'t str>),
}

fn statement(text: &str) -> Option<Statement<'_>> {
    let words: Vec<&str> =
        text.split([' ', '\t', ',', ':', '=', '*']).filter(|word| !word.is_empty()).collect();
    Some(match words[..] {
        [name, ty, op, ref args @ ..] if text.contains('=') => {
            Statement::Inst { result: Some((name, ty)), op, args: args.to_vec() }
        }
        [name] if text.ends_with(':') => Statement::Label(name),
        ["wave", size] => Statement::WaveSize(size),
        [first, ..]
            if matches!(
                first.split('.').next(),
                Some("jump" | "branch" | "switch" | "exit" | "trap")
            ) =>
        {
            Statement::Terminator(words)
        }
        [op, ref args @ ..] => Statement::Inst { result: None, op, args: args.to_vec() },
        [] => return None,
    })
}

fn number<T: TryFrom<u64>>(word: &str) -> Option<T> {
    let parsed = word
        .strip_prefix("0x")
        .map_or_else(|| word.parse(), |digits| u64::from_str_radix(digits, 16));
    parsed.ok()?.try_into().ok()
}

/// The dotted parts of a word, and the number after its `@`.
fn parts(word: &str) -> Option<(Vec<&str>, u32)> {
    let (name, at) = word.split_once('@').unwrap_or((word, "0"));
    Some((name.split('.').collect(), number(at)?))
}

fn op(word: &str) -> Option<Op> {
    use Op::*;
    let (parts, at) = parts(word)?;
    let access = |parts: &[&str]| {
        let ([space, width], flags) = parts.split_first_chunk()?;
        let (coherent, half) = (
            flags.first() == Some(&"coherent"),
            flags.last().and_then(|flag| Half::from_name(flag)),
        );
        let (space, width) = (Space::from_name(space)?, Width::from_name(width)?);
        (flags.len() == usize::from(coherent) + usize::from(half.is_some())).then_some(Access {
            space,
            width,
            coherent,
            half,
            pc: at,
        })
    };
    Some(match parts[..] {
        ["local_id", axis] => Input(self::Input::LocalId(Axis::from_name(axis)?)),
        ["workgroup_id", axis] => Input(self::Input::WorkgroupId(Axis::from_name(axis)?)),
        ["address", segment] => Input(self::Input::Address(Segment::from_name(segment)?)),
        ["fixed", segment, width] => {
            Fixed(Segment::from_name(segment)?, at.try_into().ok()?, Width::from_name(width)?)
        }
        ["load", ref rest @ ..] => Load(access(rest)?),
        ["store", ref rest @ ..] => Store(access(rest)?),
        ["atomic", op, ref rest @ ..] => Atomic(AtomicOp::from_name(op)?, access(rest)?),
        ["product", a, b, side, blocks, parts, words, turn, ref holes @ ..]
            if matches!(holes, [] | ["holes"]) =>
        {
            Product(crate::Product {
                elements: [Element::from_name(a)?, Element::from_name(b)?],
                side: number(side)?,
                blocks: number(blocks)?,
                parts: number(parts)?,
                words: number(words)?,
                turn: number(turn)?,
                has_holes: !holes.is_empty(),
            })
        }
        ["item", item] => Item(number(item)?),
        _ => {
            let inputs = [
                self::Input::Exec,
                self::Input::LaneId,
                self::Input::WaveId,
                self::Input::WaveCount,
            ];
            let cross_lane = [Ballot, LaneBit, Any, ReadLane, ReadFirst, Shuffle, Scatter];
            let others = [Undef, Phi, Merge, Within, Prefetch, Fence, Barrier, Yield, Sleep, Clock];
            let mut plain = inputs.map(Input).into_iter().chain(cross_lane).chain(others);
            let known = number(word).map(Const).or_else(|| self::Alu::from_name(word).map(Alu));
            known.or_else(|| plain.find(|op| op.to_string() == word))?
        }
    })
}

#[derive(Default)]
struct Parser<'t> {
    values: FxHashMap<&'t str, Value>,
    labels: FxHashMap<&'t str, Block>,
    wave_size: u32,
    insts: PrimaryMap<Value, Inst>,
    blocks: PrimaryMap<Block, BlockData>,
    /// The block being read, until its terminator.
    open: Option<Block>,
}

impl Parser<'_> {
    fn terminator(&self, words: &[&str]) -> Option<Terminator> {
        let value = |name: &str| self.values.get(name).copied();
        let block = |name: &str| self.labels.get(name).copied();
        Some(match *words {
            ["jump", target] => Terminator::Jump(block(target)?),
            ["branch", condition, taken, other] => {
                Terminator::Branch(value(condition)?, [block(taken)?, block(other)?])
            }
            ["switch", key, default, ref cases @ ..] => {
                let cases =
                    cases.chunks(2).map(|case| Some((number(case[0])?, block(case.get(1)?)?)));
                Terminator::Switch(value(key)?, cases.collect::<Option<_>>()?, block(default)?)
            }
            ["exit"] => Terminator::Exit,
            [trap] => {
                let (parts, pc) = parts(trap)?;
                Terminator::Trap(Trap::from_name(parts.get(1)?)?, pc)
            }
            _ => return None,
        })
    }

    fn add(&mut self, statement: &Statement<'_>) -> Option<()> {
        let next = self.insts.len() as u32;
        match statement {
            Statement::WaveSize(size) => self.wave_size = number(size)?,
            Statement::Label(_) => {
                let block = BlockData {
                    values: next..next,
                    predecessors: Vec::new(),
                    terminator: Terminator::Exit,
                };
                self.open.replace(self.blocks.push(block)).is_none().then_some(())?;
            }
            Statement::Inst { result, op: word, args } => {
                let ty = result.map_or(Some(Type::Bool), |(_, ty)| Type::from_name(ty))?;
                let (op, block) = (op(word)?, self.open?);
                let args = args
                    .iter()
                    .map(|name| self.values.get(name).copied())
                    .collect::<Option<_>>()?;
                let ones = if let Op::Const(bits) = op {
                    bits | u64::from(ty == Type::Bool)
                } else {
                    ty.ones()
                };
                self.insts.push(Inst { op, ty, args, block, varying: false, ones });
                self.blocks[block].values.end += 1;
            }
            Statement::Terminator(words) => {
                self.blocks[self.open.take()?].terminator = self.terminator(words)?
            }
        }
        Some(())
    }
}

impl FromStr for Function {
    type Err = ParseError;

    /// Reads and verifies a function. A `;` starts a comment.
    fn from_str(text: &str) -> Result<Function, ParseError> {
        let lines =
            text.lines().map(|line| line.split(';').next().unwrap_or_default().trim()).zip(1..);
        let statements: Vec<_> =
            lines.filter_map(|(text, line)| Some((statement(text)?, line, text))).collect();

        let mut parser = Parser::default();
        let (mut values, mut blocks) = ((0..).map(Value::new), (0..).map(Block::new));
        for &(ref statement, line, text) in &statements {
            let repeated = match *statement {
                Statement::Label(name) => {
                    blocks.next().and_then(|block| parser.labels.insert(name, block)).is_some()
                }
                Statement::Inst { result, .. } => result
                    .zip(values.next())
                    .and_then(|((name, _), value)| parser.values.insert(name, value))
                    .is_some(),
                _ => false,
            };
            if repeated {
                return Err(ParseError::Syntax { line, text: text.to_owned() });
            }
        }
        for &(ref statement, line, text) in &statements {
            parser
                .add(statement)
                .ok_or_else(|| ParseError::Syntax { line, text: text.to_owned() })?;
        }

        let mut function =
            Function { wave_size: parser.wave_size, insts: parser.insts, blocks: parser.blocks };
        for block in function.blocks() {
            for next in function.successors(block) {
                function.blocks[next].predecessors.push(block);
            }
        }
        verify_shape(&function)?;
        function.infer_uniformity();
        verify(&function)?;
        Ok(function)
    }
}
