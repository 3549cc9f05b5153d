use libtest_mimic::Failed;
pub const TESTS: [(&str, fn() -> Result<(), Failed>); 0] = [];
