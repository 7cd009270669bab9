-- Counts the files that format 1 stored. A file is described by any JSON object that has a `sha256` and a `size`.
INSERT INTO input_charges (sha256, size, uploader_id, batch_id)
SELECT sha256, size, 1, (SELECT min(batch_id) FROM download_uses WHERE download_uses.sha256 = files.sha256)
FROM (
    SELECT sha256, max(size) AS size FROM (
        SELECT sha256, size FROM named_downloads
        UNION ALL
        SELECT node.value ->> 'sha256', CAST(node.value ->> 'size' AS BIGINT)
        FROM (
            SELECT particulars AS document FROM jobs WHERE NOT inputs_released AND particulars LIKE '%sha256%'
            UNION ALL SELECT layout FROM submissions
            UNION ALL SELECT package FROM versions
        ) AS documents
        -- A table's cell may hold a NUL, which jsonb cannot.
        CROSS JOIN jsonb_path_query(CAST(replace(document, '\u0000', '\u0020') AS jsonb), 'strict $.**') AS node (value)
    ) AS described WHERE size IS NOT NULL GROUP BY sha256
) AS files
WHERE EXISTS (SELECT 1 FROM download_uses WHERE download_uses.sha256 = files.sha256);

INSERT INTO space_used (owner_kind, owner_id, input_bytes, output_bytes)
SELECT owner_kind, owner_id, sum(input_bytes), sum(output_bytes) FROM (
    SELECT CASE WHEN batch_id IS NULL THEN 'submitter' ELSE 'batch' END AS owner_kind,
        coalesce(batch_id, uploader_id) AS owner_id, size AS input_bytes, 0 AS output_bytes
    FROM input_charges
    UNION ALL
    SELECT 'batch', batch_id, 0, CAST(chunk.value ->> 'size' AS BIGINT)
    FROM outputs JOIN jobs ON jobs.id = job_id CROSS JOIN jsonb_array_elements(CAST(chunks AS jsonb)) AS chunk (value)
    WHERE NOT deleted
) AS counted GROUP BY owner_kind, owner_id;
