-- From stored rows to one row for each image (`catalogue`), with the table rows that describe it (`matches`).
-- Given: `readable` (rows of `images` that count, each with its `part`, which tells the folders of a
-- comparison apart), `table_rows`, and the variable `aliases`.

-- An id that a great many studies, or a good share of a site's, have in common is a placeholder.
CREATE MACRO implausible(members, at_site) AS members > 250 OR (members >= 20 AND members > 0.2 * at_site);

-- A file that was read while it was still being written is replaced by its later self.
CREATE TABLE replaced AS
SELECT r.part, r.id FROM readable r JOIN (
    SELECT part, file, sop_instance_uid, patient, arg_max(image, id) AS image FROM readable
    WHERE (part, file) IN (SELECT part, file FROM readable GROUP BY ALL HAVING count(*) > 1) GROUP BY ALL
) last USING (part, file, sop_instance_uid)
WHERE r.image <> last.image AND r.patient IS NOT DISTINCT FROM last.patient;

CREATE VIEW whole AS FROM readable ANTI JOIN replaced USING (part, id);

-- A lossy copy has other pixels. It is told by its patient, day, form, brightness and contrast.
CREATE TABLE lossy_copies AS
WITH visits AS (
    SELECT part, patient, day FROM whole WHERE (patient, day) IN (SELECT patient, day FROM whole WHERE lossy)
    GROUP BY ALL HAVING count(DISTINCT image) BETWEEN 2 AND 16
), suspects AS MATERIALIZED (
    SELECT part, patient, day, image, lossy, sop_instance_uid AS uid, study_instance_uid AS study,
        (act, lossy, digest) AS rank,
        (view, attributes ->> 'laterality', attributes ->> 'rows', attributes ->> 'columns')::TEXT AS form,
        (properties ->> 'brightness')::DOUBLE AS brightness, (properties ->> 'contrast')::DOUBLE AS contrast
    FROM whole SEMI JOIN visits USING (part, patient, day)
    QUALIFY row_number() OVER (PARTITION BY part, image ORDER BY id) = 1
), pairs AS (
    SELECT part, copy.image, arg_min(first.image, first.rank) AS original
    FROM suspects copy JOIN suspects first USING (part, patient, day, form)
    WHERE first.rank < copy.rank AND (copy.lossy OR first.lossy)
        -- Two lossy images of one study are two exposures.
        AND (copy.lossy <> first.lossy OR copy.uid = first.uid OR copy.study <> first.study)
        AND greatest(abs(copy.brightness - first.brightness), abs(copy.contrast - first.contrast))
            < if(copy.uid = first.uid, 0.03, 0.005)
    GROUP BY ALL
)
FROM pairs WHERE (part, original) NOT IN (SELECT part, image FROM pairs);

CREATE VIEW received AS
SELECT w.* REPLACE (coalesce(original, image) AS image), image AS pixels
FROM whole w LEFT JOIN lossy_copies USING (part, image);

-- Of an image's several files, the first ingest's speaks for it. Within one ingest, the fullest header does.
-- Ingesting that file again under another site corrects the site. A copy does not.
CREATE TABLE repeated AS
WITH ranked AS (
    SELECT part, id, image, pixels, file, site, sop_instance_uid, study_instance_uid, accession_number,
        first_value({{'id': id, 'file': file}}) OVER (PARTITION BY part, image ORDER BY pixels <> image, act,
            len(list_filter([day::TEXT, patient::TEXT, device, institution, accession_number::TEXT],
                lambda v: v IS NULL)), tie_break, id) AS speaker
    FROM received WHERE (part, image) IN (SELECT part, image FROM received GROUP BY ALL HAVING count(*) > 1)
)
SELECT * EXCLUDE (speaker, site), id = speaker.id AS speaks, file = speaker.file AS same_file,
    arg_max(site, id) OVER (PARTITION BY part, image, file) AS site
FROM ranked;

CREATE TABLE headers AS
SELECT part, id, h.image, left(digest, {case_length}) AS case_id, coalesce(r.site, h.site) AS given_site,
    h.sop_instance_uid, h.study_instance_uid, h.accession_number, patient,
    institution, scanner_model, device, day, modality, view, body_part, age, flags
FROM whole h LEFT JOIN repeated r USING (part, id) WHERE coalesce(speaks, true);

CREATE VIEW by_file AS
WITH wanted AS (
    SELECT id AS row, key AS name, false AS longer FROM table_rows WHERE key_column = 'file'
    UNION ALL
    SELECT id, unnest(tails), true FROM table_rows WHERE key_column = 'file'
), endings AS (
    SELECT part, id, image, folder, depth, unnest(names) AS name, generate_subscripts(names, 1) AS length
    FROM received WHERE {by_file}
), found AS (
    -- A key ends the file's path. Or, written on another machine, it ends in the folder's name and the rest.
    SELECT row, part, id, image, folder, longer, length = depth AS from_folder
    FROM endings JOIN wanted USING (name) WHERE NOT longer OR length = depth + 1
)
SELECT row, part, id, image FROM found
QUALIFY longer = bool_and(longer) OVER (PARTITION BY row)
    AND from_folder = bool_or(from_folder) OVER (PARTITION BY row, folder);

CREATE TABLE met AS
WITH keyed AS (
    SELECT part, image, true AS direct, unnest([sop_instance_uid, study_instance_uid, accession_number]) AS key
    FROM headers
    UNION ALL
    SELECT part, image, false, unnest([sop_instance_uid, study_instance_uid, accession_number])
    FROM repeated WHERE NOT speaks
), named AS (
    SELECT r.id AS row, k.part, image, direct FROM table_rows r JOIN keyed k USING (key)
    UNION ALL
    SELECT row, part, f.image, coalesce(same_file, true) FROM by_file f LEFT JOIN repeated USING (part, id)
), found AS MATERIALIZED (
    SELECT row, n.part, n.image, kind, product, mark, bool_or(direct) AS direct,
        -- What must be the same among all the images that one row names.
        CASE key_column WHEN 'file' THEN n.image
            WHEN 'accession_number' THEN hash(coalesce(given_site, institution), patient) END AS owner
    FROM named n JOIN table_rows r ON r.id = row JOIN headers h ON h.part = n.part AND h.image = n.image
    WHERE coalesce(r.part = n.part, true)
        AND (r.site IS NULL OR renamed(r.site) = renamed(coalesce(given_site, institution)))
    GROUP BY ALL
), ambiguous AS (
    SELECT row FROM found WHERE owner IS NOT NULL GROUP BY ALL HAVING min(owner) <> max(owner)
), outranked AS (
    -- A row about a copy counts only where none is about the image itself.
    SELECT row, part, image FROM found copy WHERE NOT direct AND EXISTS (
        FROM found own WHERE own.direct AND own.part = copy.part AND own.image = copy.image
            AND own.kind = copy.kind AND own.product IS NOT DISTINCT FROM copy.product)
        OR NOT direct AND kind = 'attributes'
), conflicting AS (
    SELECT row >> 32 AS batch, part, image
    FROM found ANTI JOIN ambiguous USING (row) ANTI JOIN outranked USING (row, part, image)
    GROUP BY ALL HAVING min(mark) <> max(mark)
)
SELECT row, part, image, kind, product,
    CASE WHEN row IN (FROM ambiguous) THEN 'ambiguous'
        WHEN (row, part, image) IN (FROM outranked) THEN 'outranked'
        WHEN (row >> 32, part, image) IN (FROM conflicting) THEN 'conflicting' ELSE 'matched' END AS status
FROM found;

CREATE VIEW described AS
WITH told AS (
    SELECT m.part, image,
        arg_max(cells ->> 'site', row) AS site,
        arg_max(cells ->> 'scanner', row) AS scanner,
        arg_max(cells ->> 'scanner_model', row) AS scanner_model,
        arg_max((cells ->> 'patient')::UBIGINT, row) AS patient,
        arg_max((cells ->> 'date')::DATE, row) AS day,
        arg_max(cells ->> 'modality', row) AS modality,
        arg_max(cells ->> 'view', row) AS view,
        arg_max(cells ->> 'body_part', row) AS body_part,
        arg_max((cells ->> 'age')::DOUBLE, row) AS age
    FROM met m JOIN table_rows r ON r.id = row
    WHERE m.kind = 'attributes' AND r.kind = 'attributes' AND status = 'matched' GROUP BY ALL
)
SELECT part, image, id, case_id, sop_instance_uid, study_instance_uid, flags,
    coalesce(t.scanner_model, nullif(h.scanner_model, 'Unknown scanner'), t.scanner, 'Unknown scanner') AS scanner_model,
    coalesce(t.patient, h.patient) AS patient, coalesce(t.day, h.day) AS day,
    coalesce(t.modality, h.modality) AS modality, coalesce(t.view, h.view) AS view,
    coalesce(t.body_part, h.body_part) AS body_part, coalesce(t.age, h.age) AS age,
    coalesce(given_site, t.site, institution, 'Unknown site') AS site,
    coalesce(t.scanner, concat_ws(' / ', coalesce(t.scanner_model, h.scanner_model), device)) AS unit
FROM headers h LEFT JOIN told t USING (part, image);

CREATE TABLE origins AS
SELECT row_number() OVER (ORDER BY min(id), site, unit)::INT AS origin, site, unit, hash(renamed(site)) AS place
FROM described GROUP BY site, unit;

CREATE VIEW placed AS SELECT * EXCLUDE (site, unit) FROM described JOIN origins USING (site, unit);

CREATE TABLE placeholders AS
WITH studies AS MATERIALIZED (
    SELECT place, patient, coalesce(study_instance_uid, image) AS study, count(*) AS images FROM placed GROUP BY ALL
), sites AS (
    SELECT place, count(*) AS site_studies, sum(images) AS site_images FROM studies GROUP BY ALL
)
SELECT place, patient AS id FROM studies JOIN sites USING (place) WHERE patient IS NOT NULL
GROUP BY place, patient, site_studies HAVING implausible(count(*), site_studies)
UNION
SELECT place, study FROM studies JOIN sites USING (place) WHERE implausible(images, site_images);

-- Whether text is shared is judged warily: only an id with more studies than one patient can have is passed over.
CREATE TABLE crowds AS
SELECT patient FROM placed WHERE patient IN (SELECT id FROM placeholders)
GROUP BY ALL HAVING implausible(count(DISTINCT coalesce(study_instance_uid, image)), 'infinity'::DOUBLE);

CREATE TABLE reused_uids AS
SELECT sop_instance_uid FROM headers WHERE sop_instance_uid IS NOT NULL GROUP BY ALL HAVING min(image) <> max(image);

-- `slot` numbers the images in an order that no file name, shard size or key affects.
CREATE TABLE catalogue AS
SELECT (row_number() OVER (ORDER BY case_id, part, image) - 1)::INT AS slot,
    d.* EXCLUDE (sop_instance_uid, study_instance_uid, place, patient),
    hash(d.place, coalesce(
        CASE WHEN p.id IS NULL THEN patient END, CASE WHEN s.id IS NULL THEN study_instance_uid END, image
    )) AS patient,
    coalesce(if(d.patient IN (FROM crowds), NULL, d.patient), study_instance_uid, image) AS person,
    d.patient IS NULL OR p.id IS NOT NULL AS no_patient,
    coalesce(sop_instance_uid IN (FROM reused_uids), false) AS reused_uid
FROM placed d
LEFT JOIN placeholders p ON p.place = d.place AND p.id = d.patient
LEFT JOIN placeholders s ON s.place = d.place AND s.id = d.study_instance_uid;

CREATE VIEW matches AS SELECT slot, met.* FROM met JOIN catalogue USING (part, image);

-- Each piece of free text, and how many patients share it. The count is exact only while it is small.
CREATE TABLE texts AS
WITH of_units AS (
    SELECT origin, scanner_model, min(DISTINCT person, 20) AS people FROM catalogue GROUP BY ALL
), of_headers AS (
    SELECT json_extract_string(attributes,
        ['software_version', 'processing_code', 'photometric_interpretation', 'transfer_syntax']) AS texts, person
    FROM readable JOIN catalogue USING (part, id)
), of_cells AS (
    SELECT person, if(m.kind = 'scores', [cells ->> 'model_version'],
        list_transform(list_filter(json_extract(json_merge_patch(cells, '{{"date": null}}'), '$.*'),
            lambda cell: json_type(cell) = 'VARCHAR'), lambda cell: cell ->> '$')) AS texts
    FROM table_rows r JOIN matches m ON r.id = row JOIN catalogue USING (slot)
    WHERE status = 'matched' AND (r.kind = 'attributes' OR (r.kind = 'scores' AND contains(cells, 'model_version')))
), few AS (
    SELECT [site, unit, scanner_model] AS texts, unnest(people) AS person FROM of_units JOIN origins USING (origin)
    UNION ALL
    SELECT any_value(texts), unnest(min(DISTINCT person, 20)) FROM (FROM of_headers UNION ALL BY NAME FROM of_cells)
    GROUP BY hash(texts)
)
SELECT text, count(DISTINCT person) AS patients FROM (SELECT unnest(texts) AS text, person FROM few)
WHERE text NOT NULL GROUP BY text;
