//! Binary decision diagrams, with a limit on the work of each operation.

use rustc_hash::FxHashMap;

/// How many new results one operation may compute before it gives up.
const STEP_LIMIT: u32 = 400;

/// A Boolean function. Equal functions have equal handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Bdd(u32);

impl Bdd {
    pub(super) const FALSE: Bdd = Bdd(0);
    pub(super) const TRUE: Bdd = Bdd(1);
}

/// Higher variables are nearer the root, so a function of one new variable shares all of an old function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    /// The variable plus one; 0 in the two constants.
    level: u32,
    low: Bdd,
    high: Bdd,
}

pub(super) struct Diagrams {
    nodes: Vec<Node>,
    unique: FxHashMap<Node, Bdd>,
    choices: FxHashMap<[Bdd; 3], Bdd>,
    projections: FxHashMap<(Bdd, u32), Bdd>,
    steps_left: u32,
}

impl Diagrams {
    pub(super) fn new() -> Diagrams {
        let nodes = [Bdd::FALSE, Bdd::TRUE]
            .map(|constant| Node { level: 0, low: constant, high: constant })
            .into();
        Diagrams {
            nodes,
            unique: <_>::default(),
            choices: <_>::default(),
            projections: <_>::default(),
            steps_left: 0,
        }
    }

    pub(super) fn variable(&mut self, variable: u32) -> Bdd {
        self.node(Node { level: variable + 1, low: Bdd::FALSE, high: Bdd::TRUE })
    }

    /// `if_set` where `condition` holds, else `if_clear`.
    pub(super) fn choose(&mut self, condition: Bdd, if_set: Bdd, if_clear: Bdd) -> Option<Bdd> {
        self.steps_left = STEP_LIMIT;
        self.choose_within_limit([condition, if_set, if_clear])
    }

    pub(super) fn and(&mut self, x: Bdd, y: Bdd) -> Option<Bdd> {
        self.choose(x, y, Bdd::FALSE)
    }

    pub(super) fn or(&mut self, x: Bdd, y: Bdd) -> Option<Bdd> {
        self.choose(x, Bdd::TRUE, y)
    }

    pub(super) fn and_not(&mut self, x: Bdd, y: Bdd) -> Option<Bdd> {
        self.choose(y, Bdd::FALSE, x)
    }

    pub(super) fn not(&mut self, x: Bdd) -> Option<Bdd> {
        self.and_not(Bdd::TRUE, x)
    }

    /// Whether `x` is known to imply `y`.
    pub(super) fn implies(&mut self, x: Bdd, y: Bdd) -> bool {
        x == y || self.and_not(x, y) == Some(Bdd::FALSE)
    }

    /// Whether `x` and `y` are known never to hold together.
    pub(super) fn excludes(&mut self, x: Bdd, y: Bdd) -> bool {
        self.and(x, y) == Some(Bdd::FALSE)
    }

    /// A function of the variables below `limit` that `x` implies: the least one, unless that is too much work.
    pub(super) fn project(&mut self, x: Bdd, limit: u32) -> Bdd {
        self.steps_left = STEP_LIMIT;
        self.project_within_limit(x, limit).unwrap_or(Bdd::TRUE)
    }

    fn node(&mut self, node: Node) -> Bdd {
        if node.low == node.high {
            return node.low;
        }
        *self.unique.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            Bdd(self.nodes.len() as u32 - 1)
        })
    }

    fn choose_within_limit(&mut self, operands: [Bdd; 3]) -> Option<Bdd> {
        match operands {
            [Bdd::TRUE, result, _] | [Bdd::FALSE, _, result] | [result, Bdd::TRUE, Bdd::FALSE] => {
                return Some(result);
            }
            [condition, result, other]
                if result == other || (result == condition && other == Bdd::FALSE) =>
            {
                return Some(result);
            }
            _ => {}
        }
        if let Some(&known) = self.choices.get(&operands) {
            return Some(known);
        }
        self.steps_left = self.steps_left.checked_sub(1)?;
        let nodes = operands.map(|operand| self.nodes[operand.0 as usize]);
        let level = nodes[0].level.max(nodes[1].level).max(nodes[2].level);
        let cofactors = |side: fn(Node) -> Bdd| {
            std::array::from_fn(
                |i| if nodes[i].level == level { side(nodes[i]) } else { operands[i] },
            )
        };
        let low = self.choose_within_limit(cofactors(|node| node.low))?;
        let high = self.choose_within_limit(cofactors(|node| node.high))?;
        let result = self.node(Node { level, low, high });
        self.choices.insert(operands, result);
        Some(result)
    }

    fn project_within_limit(&mut self, x: Bdd, limit: u32) -> Option<Bdd> {
        let node = self.nodes[x.0 as usize];
        if node.level <= limit {
            return Some(x);
        }
        if let Some(&known) = self.projections.get(&(x, limit)) {
            return Some(known);
        }
        self.steps_left = self.steps_left.checked_sub(1)?;
        let (low, high) = (
            self.project_within_limit(node.low, limit)?,
            self.project_within_limit(node.high, limit)?,
        );
        let result =
            if low == high { low } else { self.choose_within_limit([low, Bdd::TRUE, high])? };
        self.projections.insert((x, limit), result);
        Some(result)
    }
}
