//! The guide. If you are new here, start with the [tutorial].
//!
//! | To | Read |
//! |---|---|
//! | get started | [Tutorial](tutorial), [Which technique when](techniques), [Guarantees and limits](guarantees) |
//! | guard a function | [The attribute](macro@crate::repeat_submit), [Keys](derive@crate::KeyPart), [Testing](testing) |
//! | guard a web application | [Web frameworks](web), [Guarding a whole router](whole_requests), [Forms in a browser](forms) |
//! | run several processes | [Stores](stores), [Redis and Valkey](redis), [SQL stores](sql), [In production](operating) |
//! | write exactly once | [Transactions](transactions), [Database recipes](database_recipes) |
//! | see the measurements | [Performance](performance), [The fault trial](fault_trial) |
//! | work on the library | [Architecture](architecture), [Stored formats](formats) |
//!
//! These modules hold only documentation, and cannot be imported.

// A page links to another by a label, such as `[refusals][web#refusals]`, which it defines at its foot as a path in the
// repository. `links.md` defines the same labels as rustdoc paths. It comes first here, and in Markdown the first
// definition wins. Doctests leave it out, so that a failure names the right line of the page.
// Rustdoc copies no image files, so there the performance page's chart is blank. Its tables have the same figures.
macro_rules! pages {
    ($($module:ident: $file:literal,)*) => {$(
        #[cfg_attr(not(doctest), doc = include_str!("links.md"))]
        #[doc = include_str!(concat!("../docs/", $file))]
        pub mod $module {}
    )*};
}

pages! {
    architecture: "architecture.md",
    database_recipes: "database-recipes.md",
    fault_trial: "fault-trial.md",
    formats: "formats.md",
    forms: "forms.md",
    guarantees: "guarantees.md",
    operating: "operating.md",
    performance: "performance.md",
    redis: "redis.md",
    sql: "sql.md",
    stores: "stores.md",
    techniques: "techniques.md",
    testing: "testing.md",
    transactions: "transactions.md",
    tutorial: "tutorial.md",
    web: "web.md",
    whole_requests: "whole-requests.md",
}
