//! Copies with an array at one end or both, by loose arguments. Offsets and widths are in bytes.

use hip_api::{Extent, Place};

use super::{Direction, End, Form, Transfer};
use crate::arrays::ArrayObject;
use crate::params::{Address, require};
use crate::registry::{Handle, Ref};
use crate::status::Result;

fn rows(array: Handle, x: usize, y: usize) -> Result<End> {
    Ok(End::Array([x, y, 0], ArrayObject::find(array)?))
}

fn pitched(address: Address, pitch: usize) -> End {
    End::Memory(Place::pitched(address.0, pitch))
}

fn plane(
    to: End,
    from: End,
    width: usize,
    height: usize,
    direction: Direction,
    form: impl Form,
) -> Result {
    Transfer { to, from, extent: Extent { width, height, depth: 1 }, direction }.submit(form)
}

#[expect(clippy::too_many_arguments, reason = "HIP's signature")]
pub fn to_array_2d<F: Form>(
    to: Handle,
    x: usize,
    y: usize,
    from: Address,
    pitch: usize,
    width: usize,
    height: usize,
    direction: Direction,
    form: F,
) -> Result {
    plane(rows(to, x, y)?, pitched(from, pitch), width, height, direction, form)
}

#[expect(clippy::too_many_arguments, reason = "HIP's signature")]
pub fn from_array_2d<F: Form>(
    to: Address,
    pitch: usize,
    from: Handle,
    x: usize,
    y: usize,
    width: usize,
    height: usize,
    direction: Direction,
    form: F,
) -> Result {
    plane(pitched(to, pitch), rows(from, x, y)?, width, height, direction, form)
}

#[expect(clippy::too_many_arguments, reason = "HIP's signature")]
pub fn between_arrays_2d<F: Form>(
    to: Handle,
    to_x: usize,
    to_y: usize,
    from: Handle,
    from_x: usize,
    from_y: usize,
    width: usize,
    height: usize,
    direction: Direction,
    form: F,
) -> Result {
    plane(rows(to, to_x, to_y)?, rows(from, from_x, from_y)?, width, height, direction, form)
}

/// Copies `count` bytes that run on from one row of an array to the next, as up to three boxes. `ends` is given the
/// array's end of each, and how many bytes came before.
fn run_on(
    array: Ref<ArrayObject>,
    [mut x, mut y]: [usize; 2],
    count: usize,
    direction: Direction,
    form: impl Form,
    ends: impl Fn(End, usize) -> [End; 2],
) -> Result {
    let (Extent { width: row, height, .. }, mut done) = (array.extent(), 0);
    require(x < row && y < height && count <= (height - y) * row - x)?;
    while done < count {
        let width = (row - x).min(count - done);
        let height = if width == row { (count - done) / row } else { 1 };
        let [to, from] = ends(End::Array([x, y, 0], array.clone()), done);
        plane(to, from, width, height, direction, &form)?;
        (x, y, done) = (0, y + height, done + width * height);
    }
    Ok(())
}

pub fn to_array<F: Form>(
    to: Ref<ArrayObject>,
    x: usize,
    y: usize,
    from: Address,
    count: usize,
    direction: Direction,
    form: F,
) -> Result {
    let (row, from) = (to.extent().width, from.non_null()?);
    run_on(to, [x, y], count, direction, form, |array, done| {
        [array, pitched(Address(from.0 + done as u64), row)]
    })
}

pub fn from_array<F: Form>(
    to: Address,
    from: Ref<ArrayObject>,
    x: usize,
    y: usize,
    count: usize,
    direction: Direction,
    form: F,
) -> Result {
    let (row, to) = (from.extent().width, to.non_null()?);
    run_on(from, [x, y], count, direction, form, |array, done| {
        [pitched(Address(to.0 + done as u64), row), array]
    })
}

pub fn to_array_1d<F: Form>(
    to: Ref<ArrayObject>,
    x: usize,
    from: Address,
    count: usize,
    form: F,
) -> Result {
    plane(
        End::Array([x, 0, 0], to),
        pitched(from.non_null()?, count),
        count,
        1,
        Direction::ANY,
        form,
    )
}

pub fn from_array_1d<F: Form>(
    to: Address,
    from: Ref<ArrayObject>,
    x: usize,
    count: usize,
    form: F,
) -> Result {
    plane(
        pitched(to.non_null()?, count),
        End::Array([x, 0, 0], from),
        count,
        1,
        Direction::ANY,
        form,
    )
}

pub fn between_arrays_1d<F: Form>(
    to: Ref<ArrayObject>,
    to_x: usize,
    from: Ref<ArrayObject>,
    from_x: usize,
    count: usize,
    form: F,
) -> Result {
    plane(
        End::Array([to_x, 0, 0], to),
        End::Array([from_x, 0, 0], from),
        count,
        1,
        Direction::ANY,
        form,
    )
}
