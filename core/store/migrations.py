"""The layout of `state.db`. Its version, `PRAGMA user_version`, is the number of migrations applied.

A released migration never changes. To change the layout, append one.
"""

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE decisions (
            id TEXT PRIMARY KEY,
            created_at REAL NOT NULL,
            session_id TEXT NOT NULL,
            cwd TEXT NOT NULL,
            surface TEXT NOT NULL,
            action TEXT NOT NULL,
            title TEXT NOT NULL,
            detail TEXT NOT NULL,
            risk TEXT NOT NULL,
            rule TEXT NOT NULL,
            outcome TEXT,
            decided_by TEXT,
            choice TEXT,
            answers TEXT,
            reason TEXT,
            settled_at REAL,
            ran INTEGER NOT NULL DEFAULT 0,
            -- The rest is NULL unless a person was asked.
            prompt TEXT,
            routes TEXT,
            owner TEXT,
            winning_offer TEXT
        )""",
        "CREATE INDEX decisions_pending ON decisions (owner) WHERE outcome IS NULL",
        "CREATE INDEX decisions_by_time ON decisions (created_at)",
        """CREATE TABLE offers (
            id TEXT PRIMARY KEY,
            owner TEXT NOT NULL,
            route TEXT NOT NULL,
            answer TEXT NOT NULL,
            lapses_at REAL NOT NULL
        )""",
        """CREATE TABLE grants (
            key TEXT PRIMARY KEY,
            label TEXT NOT NULL,
            created_at REAL NOT NULL,
            decision_id TEXT NOT NULL
        )""",
    ),
)
