-- The views that docs/store.md offers to analysts, over those of a snapshot.

CREATE VIEW counted AS FROM catalogue WHERE {exclusion} IS NULL;

CREATE MACRO product_name(id) AS coalesce(getvariable('products')[id], id);

CREATE VIEW told AS
SELECT slot, row, a.kind, a.product, e.key AS name, e.value
FROM applied a JOIN stored_rows r ON r.id = row, json_each(cells) e;

CREATE VIEW images AS
SELECT case_id, site, scanner, scanner_model, day, strftime(day, '%G-W%V') AS week,
    printf('%016x', patient) AS patient, reused_uid, nullif(array_to_string(flags, '|'), '') AS flags
FROM counted JOIN scanners USING (origin);

CREATE VIEW files AS SELECT * EXCLUDE (image) FROM outcomes;

CREATE VIEW attributes AS
WITH given AS (
    SELECT slot, 0 AS row, e.key AS name, e.value
    FROM (SELECT slot, json_merge_patch(attributes, properties) AS cells FROM counted JOIN stored_images USING (id)),
        json_each(cells) e
    UNION ALL
    SELECT slot, row, name, value FROM told
    WHERE kind = 'attributes' AND name NOT IN ('site', 'scanner', 'scanner_model', 'patient', 'date')
)
SELECT case_id, name, arg_max(value ->> '$', row) AS value FROM given JOIN counted USING (slot) GROUP BY ALL;

CREATE VIEW scores AS
SELECT case_id, model AS source, unnest(classes) AS class, unnest(scores) AS score, NULL AS product
FROM counted JOIN stored_scores s USING (image)
WHERE s.id IN (SELECT max(id) FROM stored_scores GROUP BY image, model)
UNION ALL
SELECT case_id, coalesce(cells ->> 'model_version', ''), regexp_replace(unnest(classes), '^score_', ''),
    unnest(scores), product_name(product)
FROM (SELECT slot, max(row) AS id FROM applied WHERE kind = 'scores' GROUP BY slot, product)
    JOIN stored_rows USING (id) JOIN counted USING (slot);

CREATE VIEW labels AS
SELECT case_id, name, arg_max(value ->> '$', row) AS value, product_name(product) AS product
FROM told JOIN counted USING (slot) WHERE kind = 'labels' GROUP BY ALL;

CREATE VIEW report_labels AS
SELECT case_id, name AS finding, arg_max(value::INT, row) AS value
FROM told JOIN counted USING (slot) WHERE kind = 'reports' GROUP BY ALL;

CREATE VIEW results AS
SELECT case_id, product_name(product) AS product, coalesce(cells ->> 'status', 'scored') AS status
FROM (SELECT slot, max(row) AS id FROM applied WHERE kind = 'scores' GROUP BY slot, product)
    JOIN stored_rows USING (id) JOIN counted USING (slot);

CREATE VIEW embeddings AS
SELECT case_id, encoder, reader, embedding FROM counted JOIN stored_embeddings e USING (image)
WHERE e.id IN (SELECT max(id) FROM stored_embeddings GROUP BY image, encoder, reader);
