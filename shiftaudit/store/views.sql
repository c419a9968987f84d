-- The views that docs/store.md offers to analysts, over those of joins.sql.

CREATE VIEW told AS
SELECT image, batch, kind, e.key AS name, e.value FROM applied, json_each(cells) e;

CREATE VIEW images AS
SELECT case_id, site, scanner, scanner_model, day, strftime(day, '%G-W%V') AS week,
    printf('%016x', patient) AS patient, reused_uid, flags
FROM catalogue;

CREATE VIEW files AS FROM outcomes;

CREATE VIEW attributes AS
WITH given AS (
    SELECT image, 0 AS batch, e.key AS name, e.value
    FROM (
        SELECT image, json_merge_patch(attributes, properties) AS cells
        FROM described d JOIN stored_files f USING (image) WHERE address = (batch::BIGINT << 32) + position
    ), json_each(cells) e
    UNION ALL
    SELECT image, batch, name, value FROM told
    WHERE kind = 'attributes' AND name NOT IN ('site', 'scanner', 'scanner_model', 'patient', 'date')
)
SELECT any_value(case_id) AS case_id, name, arg_max(value ->> '$', batch) AS value
FROM given JOIN described USING (image) GROUP BY image, name;

CREATE VIEW scores AS
SELECT case_id, model AS source, unnest(classes) AS class, unnest(scores) AS score
FROM described JOIN stored_files USING (image) WHERE model IS NOT NULL
UNION ALL
SELECT case_id, coalesce(cells ->> 'model_version', ''), regexp_replace(e.key, '^score_', ''), e.value::DOUBLE
FROM described
JOIN (SELECT image, arg_max(cells, batch) AS cells FROM applied WHERE kind = 'scores' GROUP BY image) USING (image),
    json_each(cells) e
WHERE e.key LIKE 'score%';

CREATE VIEW labels AS
SELECT any_value(case_id) AS case_id, name, arg_max(value ->> '$', batch) AS value
FROM told JOIN described USING (image) WHERE kind = 'labels' GROUP BY image, name;

CREATE VIEW embeddings AS
SELECT case_id, encoder, reader, embedding FROM described JOIN stored_files USING (image) WHERE encoder IS NOT NULL;
