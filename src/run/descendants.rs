//! This process's children. As a subreaper, it inherits those of every child that ends.

use rustix::process::Pid;

pub struct Child {
    pub id: Pid,
    /// The first 15 bytes of its executable's name.
    pub name: String,
}

/// Looking through /proc takes milliseconds.
pub fn children() -> impl Iterator<Item = Child> {
    let parent = std::process::id().to_string();
    let child = move |stat: &str| {
        let (id, rest) = stat.split_once(" (")?;
        let (name, fields) = rest.rsplit_once(") ")?;
        let child = Child { id: Pid::from_raw(id.parse().ok()?)?, name: name.into() };
        (fields.split(' ').nth(1)? == parent).then_some(child)
    };
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let stats = processes.filter_map(|process| std::fs::read(process.path().join("stat")).ok());
    stats.filter_map(move |stat| child(&String::from_utf8_lossy(&stat)))
}
