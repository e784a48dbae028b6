//! Stands in for costly business logic, such as a fraud score. It passes every payment on, so the
//! job's output is still that of the native loop.

use batchbox_sdk::prelude::*;

#[derive(Item)]
struct Payment {
    id: i64,
}

#[processor]
fn score(payment: Payment) -> bool {
    // Xorshift never reaches zero from elsewhere, but the compiler cannot know that.
    let mix = |x: u64, _| [13, 17].into_iter().fold(x ^ x >> 7, |x, shift| x ^ x << shift);
    (0..2000).fold(payment.id as u64 | 1, mix) != 0
}
