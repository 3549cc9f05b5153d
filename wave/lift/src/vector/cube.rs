//! Where a direction meets a cube around the origin, as sampling a cubemap needs to know.

use wave_ir::Expr;

/// The face, either coordinate on it, or twice the major axis.
pub(super) fn coordinate<'b>(stem: &str, [x, y, z]: [Expr<'b>; 3]) -> Option<Expr<'b>> {
    let by_sign = |axis: Expr<'b>, positive: Expr<'b>, negative: Expr<'b>| {
        axis.flt(0.0).select(negative, positive)
    };
    let face = |axis: Expr<'b>, first: f64| by_sign(axis, axis.like(first), axis.like(first + 1.0));
    let [along_x, along_y, along_z] = match stem {
        "cubeid" => [face(x, 0.0), face(y, 2.0), face(z, 4.0)],
        "cubesc" => [by_sign(x, z.fneg(), z), x, by_sign(z, x, x.fneg())],
        "cubetc" => [y.fneg(), by_sign(y, z, z.fneg()), y.fneg()],
        "cubema" => [x, y, z].map(|axis| axis.fmul(2.0)),
        _ => return None,
    };
    let outweighs = |major: Expr<'b>, minor: Expr<'b>| minor.fabs().fle(major.fabs());
    Some(
        (outweighs(z, x) & outweighs(z, y))
            .select(along_z, outweighs(y, x).select(along_y, along_x)),
    )
}
