-- From stored rows to one row per image, with the table rows that describe it.
-- Given: `readable` (rows of files that held an image, each with its `part`, which tells the folders of a
-- comparison apart), `table_rows` and the plan's variables.

CREATE MACRO alias_of(name) AS getvariable('aliases')[lower(name)];
CREATE MACRO renamed(name) AS coalesce(alias_of(name), name);

CREATE MACRO admitted(value, allowed) AS value IS NULL OR len(allowed) = 0 OR list_contains(allowed, value);

-- An id that a great many studies, or a good share of a site's, have in common is a placeholder.
CREATE MACRO implausible(members, at_site) AS members > 250 OR (members >= 20 AND members > 0.2 * at_site);

CREATE TABLE headers AS
WITH light AS MATERIALIZED (
    SELECT part, image, (batch::BIGINT << 32) + position AS address, reader, encoder, model,
        left(digest, {case_length}) AS case_id, tie_break,
        sop_instance_uid, study_instance_uid, accession_number, patient,
        site, outcome = 'duplicate' AS duplicate, institution, scanner_model, device, day,
        modality, view, body_part, age, nullif(array_to_string(flags, '|'), '') AS flags
    FROM readable
), firsts AS (
    -- Ingesting the same file again under another site corrects the site. A copy does not.
    SELECT part, image, min(address) AS address, arg_max(site, if(duplicate, -address, address)) AS given_site
    FROM light WHERE part IS NOT NULL GROUP BY ALL
), made AS (
    SELECT image,
        min(address) FILTER (encoder = getvariable('encoder')) AS embedding_address,
        min(address) FILTER (model = getvariable('model')) AS score_address
    FROM light WHERE reader = getvariable('reader') GROUP BY ALL
)
SELECT * EXCLUDE (reader, encoder, model, site, duplicate)
FROM light JOIN firsts USING (part, image, address) LEFT JOIN made USING (image);

CREATE VIEW file_candidates AS
WITH wanted AS (
    SELECT batch, line, key AS name, false AS longer FROM table_rows WHERE key_column = 'file'
    UNION ALL
    SELECT batch, line, unnest(tails), true FROM table_rows WHERE key_column = 'file'
), endings AS (
    SELECT part, image, folder, depth, unnest(names) AS name, generate_subscripts(names, 1) AS length
    FROM readable WHERE part IS NOT NULL AND {by_file}
), found AS (
    -- A key ends the file's path. Or, written on another machine, it ends in the folder's name and the rest.
    SELECT batch, line, part, image, folder, longer, length = depth AS from_folder
    FROM endings JOIN wanted USING (name) WHERE NOT longer OR length = depth + 1
)
SELECT DISTINCT batch, line, part, image FROM found
QUALIFY longer = bool_and(longer) OVER (PARTITION BY batch, line)
    AND from_folder = bool_or(from_folder) OVER (PARTITION BY batch, line, folder);

CREATE VIEW candidates AS
WITH keyed AS (
    SELECT part, image, coalesce(given_site, institution) AS image_site, patient,
        unnest([sop_instance_uid, study_instance_uid, accession_number]) AS key
    FROM headers
), found AS (
    SELECT r.*, k.part AS image_part, image, image_site, patient FROM table_rows r JOIN keyed k USING (key)
    UNION ALL
    SELECT r.*, h.part, h.image, coalesce(given_site, institution), patient
    FROM file_candidates c JOIN table_rows r USING (batch, line)
        JOIN headers h ON h.part = c.part AND h.image = c.image
)
SELECT batch, line, kind, key_column, cells, image_part AS part, image, image_site, patient FROM found
WHERE (part IS NULL OR part = image_part) AND (site IS NULL OR renamed(site) = renamed(image_site));

CREATE TABLE matches AS
WITH found AS MATERIALIZED (
    SELECT batch, line, kind, cells, part, image,
        -- What must be the same among all the images that one row names.
        CASE key_column WHEN 'file' THEN image WHEN 'accession_number' THEN hash(image_site, patient) END AS owner
    FROM candidates
), ambiguous AS (
    SELECT batch, line FROM found WHERE owner IS NOT NULL GROUP BY ALL HAVING min(owner) <> max(owner)
), conflicting AS (
    SELECT batch, part, image FROM found ANTI JOIN ambiguous USING (batch, line)
    GROUP BY ALL HAVING min(hash(cells)) <> max(hash(cells))
)
SELECT batch, line, kind, cells, part, image,
    CASE WHEN (batch, line) IN (FROM ambiguous) THEN 'ambiguous'
        WHEN (batch, part, image) IN (FROM conflicting) THEN 'conflicting' ELSE 'matched' END AS status
FROM found;

CREATE VIEW applied AS SELECT * FROM matches WHERE status = 'matched';

CREATE TABLE described AS
WITH told AS (
    SELECT part, image,
        arg_max(cells ->> 'site', batch) AS site,
        arg_max(cells ->> 'scanner', batch) AS scanner,
        arg_max(cells ->> 'scanner_model', batch) AS scanner_model,
        arg_max((cells ->> 'patient')::UBIGINT, batch) AS patient,
        arg_max((cells ->> 'date')::DATE, batch) AS day,
        arg_max(cells ->> 'modality', batch) AS modality,
        arg_max(cells ->> 'view', batch) AS view,
        arg_max(cells ->> 'body_part', batch) AS body_part,
        arg_max((cells ->> 'age')::DOUBLE, batch) AS age
    FROM applied WHERE kind = 'attributes' GROUP BY ALL
), named AS (
    SELECT h.* REPLACE (
            coalesce(t.scanner_model, nullif(h.scanner_model, 'Unknown scanner'), t.scanner, 'Unknown scanner') AS scanner_model,
            coalesce(t.patient, h.patient) AS patient,
            coalesce(t.day, h.day) AS day),
        coalesce(given_site, t.site, institution, 'Unknown site') AS first_site,
        coalesce(t.scanner, concat_ws(' / ',
            coalesce(t.scanner_model, h.scanner_model), device)) AS unit
    FROM headers h LEFT JOIN told t USING (part, image)
    -- Eligibility is applied again here, for rules tightened since ingest and values that a table gave.
    WHERE admitted(coalesce(t.modality, h.modality), getvariable('modalities'))
        AND admitted(coalesce(t.view, h.view), getvariable('views'))
        AND admitted(coalesce(t.body_part, h.body_part), getvariable('body_parts'))
        AND coalesce(coalesce(t.age, h.age) >= getvariable('min_age'), true)
        AND coalesce(coalesce(t.age, h.age) <= getvariable('max_age'), true)
)
SELECT * EXCLUDE (given_site, institution, device, first_site, unit, accession_number, modality, view, body_part, age),
    renamed(first_site) AS site,
    coalesce(alias_of(first_site || ' / ' || unit), renamed(renamed(first_site) || ' / ' || unit))
        AS scanner
FROM named;

DROP TABLE headers;

CREATE TABLE placeholders AS
WITH studies AS (
    SELECT hash(site) AS site, patient, coalesce(study_instance_uid, image) AS study, count(*) AS images
    FROM described GROUP BY ALL
), sites AS (
    SELECT site, count(*) AS site_studies, sum(images) AS site_images FROM studies GROUP BY ALL
)
SELECT site, patient AS id FROM studies JOIN sites USING (site) WHERE patient IS NOT NULL
GROUP BY site, patient, site_studies HAVING implausible(count(*), site_studies)
UNION ALL
SELECT site, study FROM studies JOIN sites USING (site) WHERE implausible(images, site_images);

CREATE TABLE reused_uids AS
SELECT sop_instance_uid FROM described WHERE sop_instance_uid IS NOT NULL
GROUP BY ALL HAVING min(image) <> max(image);

CREATE VIEW catalogue AS
SELECT d.* REPLACE (hash(d.site, coalesce(
        CASE WHEN p.id IS NULL THEN patient END, CASE WHEN s.id IS NULL THEN study_instance_uid END, image
    )) AS patient),
    d.patient IS NULL OR p.id IS NOT NULL AS no_patient,
    coalesce(sop_instance_uid IN (FROM reused_uids), false) AS reused_uid
FROM described d
LEFT JOIN placeholders p ON p.site = hash(d.site) AND p.id = d.patient
LEFT JOIN (SELECT DISTINCT * FROM placeholders) s ON s.site = hash(d.site) AND s.id = d.study_instance_uid;

-- A file counts once for each outcome, when that was first stored.
CREATE VIEW outcomes AS
SELECT min(time) AS time, renamed(coalesce(site, institution, 'Unknown site')) AS site, outcome, reason
FROM stored_files WHERE outcome <> 'already_seen'
GROUP BY stamp, stored_files.site, institution, outcome, reason;
