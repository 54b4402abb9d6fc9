//! What a route costs. Each route declares its class, and the gate goes by that.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// Reads or writes a few rows.
    Quick,
    Health,
    Publish,
    Batch,
    /// May read a long history.
    Search,
    /// May wait for DNS.
    LookUp,
    /// Waits for a test event's result.
    Test,
    Backup,
}
