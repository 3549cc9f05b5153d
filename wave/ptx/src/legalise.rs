//! Rewrites the operations that PTX lacks in terms of those that it has.

use smallvec::SmallVec;
use wave_ir::{
    Access, Alu, Builder, Element, Expr, Function, Input, LDS_APERTURE, Op, PRIVATE_APERTURE,
    Product, Space, Type, passes,
};

/// The compound operations for which NVIDIA's instructions are as accurate as AMD's.
const NATIVE: [Alu; 6] = [Alu::FMin, Alu::FMax, Alu::HalfFma, Alu::Rcp, Alu::Rsq, Alu::SqrtApprox];

/// Leaves no flat access, product, `scatter` or `read_first`, and only the [`NATIVE`] compound operations.
pub(crate) fn legalise(function: Function) -> Function {
    let function = passes::expand_where(function, |op| !NATIVE.contains(&op));
    let b = Builder::edit(&function);
    let (mut items, mut last_flat) = (Vec::new(), None);
    for value in function.values() {
        let (inst, args) = (&function[value], b.get(value).args());
        b.place_at(value);
        let replacement = match (inst.op, inst.op.access()) {
            (Op::ReadFirst, _) => {
                let lane = args[0].ballot().unary(Alu::Ctz);
                by_words(args[1], |word| word.read_lane(lane))
            }
            (Op::Scatter, _) => scatter(args[0], args[1], args[2]),
            (Op::Product(product), _) => {
                items = multiply(product, &args);
                continue;
            }
            (Op::Item(item), _) => items[usize::from(item)],
            (op, Some(access @ Access { space: Space::Flat, .. })) => {
                // The pieces of one instruction go to the same space, and so can be joined again.
                let instruction = (inst.block, access.pc, args[0]);
                let piece = last_flat.filter(|&(last, _)| last == instruction);
                let (_, aperture) = *last_flat.insert(piece.unwrap_or((instruction, args[1].hi())));
                in_each_space(op, access, inst.ty, &args, aperture)
            }
            _ => continue,
        };
        b.replace(value, replacement);
    }
    passes::simplify(b.finish())
}

fn by_words<'b>(value: Expr<'b>, each: impl Fn(Expr<'b>) -> Expr<'b>) -> Expr<'b> {
    if value.ty() == Type::B64 { each(value.lo()).pack(each(value.hi())) } else { each(value) }
}

/// Each lane works out, bit by bit of its own number, which lanes send to it.
fn scatter<'b>(mask: Expr<'b>, value: Expr<'b>, target: Expr<'b>) -> Expr<'b> {
    let b = mask.builder();
    let lane = b.input(Input::LaneId);
    let senders = (0..b.wave_size().ilog2()).fold(mask.ballot(), |senders, bit| {
        let clear = target.field(bit, 1).equals(0).ballot();
        senders & lane.field(bit, 1).equals(0).select(clear, !clear)
    });
    let highest = b.b32(b.wave_size() - 1) - senders.unary(Alu::Clz);
    value.shuffle(highest).unless(senders.equals(0), 0)
}

/// A flat access as three, of which each lane takes part in one.
fn in_each_space<'b>(
    op: Op,
    access: Access,
    ty: Type,
    args: &[Expr<'b>],
    aperture: Expr<'b>,
) -> Expr<'b> {
    let in_space = |space: Space, lanes: Expr<'b>| {
        let access = Access { space, ..access };
        let op = match op {
            Op::Atomic(update, _) => Op::Atomic(update, access),
            Op::Load(_) => Op::Load(access),
            _ => Op::Store(access),
        };
        let mut args = SmallVec::<[_; 4]>::from_slice(args);
        args[0] = args[0] & lanes;
        if space != Space::Global {
            args[1] = args[1].lo();
        }
        aperture.builder().inst(op, ty, &args)
    };
    let (is_lds, is_private) = (aperture.equals(LDS_APERTURE), aperture.equals(PRIVATE_APERTURE));
    let global = in_space(Space::Global, !is_lds & !is_private);
    let (lds, private) = (in_space(Space::Lds, is_lds), in_space(Space::Private, is_private));
    if op.has_result() { is_lds.select(lds, is_private.select(private, global)) } else { global }
}

/// The items of a product. Each lane fetches the row and the column that each of its items needs.
fn multiply<'b>(product: Product, args: &[Expr<'b>]) -> Vec<Expr<'b>> {
    let b = args[0].builder();
    let (factors, addends) = args.split_at(2 * usize::from(product.words));
    let (left, right) = factors.split_at(product.words.into());
    let [side, blocks, parts, turn] =
        [product.side, product.blocks, product.parts, product.turn].map(u32::from);
    let lane = b.input(Input::LaneId);
    let item = |(item, &addend): (u32, &Expr<'b>)| {
        let row = (lane >> side.ilog2()) * turn + product.row(b.wave_size(), 0, item);
        let block_start = if blocks == 1 { b.b32(0) } else { row & !(side - 1) };
        let column = block_start | (lane & (side - 1));
        let terms = (0..parts).flat_map(|part| {
            let run =
                |words, from: Expr<'b>, format| fetch(words, from + part * blocks * side, format);
            run(left, row, product.elements[0]).into_iter().zip(run(
                right,
                column,
                product.elements[1],
            ))
        });
        terms.fold(addend, |sum, (x, y)| match product.elements[0].total() {
            Element::I32 => x * y + sum,
            _ if product.has_holes => x.fma(y, sum).unless(x.equals(Product::HOLE), sum),
            _ => x.fma(y, sum),
        })
    };
    (0..).zip(addends).map(item).collect()
}

/// The elements that lane `from` has in `words`, each in the format of their total.
fn fetch<'b>(words: &[Expr<'b>], from: Expr<'b>, format: Element) -> Vec<Expr<'b>> {
    let elements = words.iter().flat_map(|&word| {
        let word = by_words(word, |word| word.shuffle(from));
        (0..word.ty().bits()).step_by(format.bits() as usize).map(move |offset| match format {
            Element::F16 => (word >> offset).unary(Alu::F16ToF32),
            Element::Bf16 => (word >> offset) << 16,
            Element::I8 => (word >> offset).sign_extend(8),
            Element::U8 => word.field(offset, 8),
            Element::F32 | Element::F64 | Element::I32 => word,
        })
    });
    elements.collect()
}
