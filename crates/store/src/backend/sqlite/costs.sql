-- The totals gain costs. The store sums them again from the ledger.
DROP TABLE totals;

-- A row holds everything that was added to its series up to the end of its second.
CREATE TABLE totals (
    series TEXT NOT NULL,
    second INTEGER NOT NULL,
    input INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    output INTEGER NOT NULL,
    estimated INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    searches INTEGER NOT NULL,
    unpriced INTEGER NOT NULL,
    unpriced_searches INTEGER NOT NULL,
    dollars INTEGER NOT NULL,
    nanodollars INTEGER NOT NULL,
    PRIMARY KEY (series, second)
) STRICT, WITHOUT ROWID;
