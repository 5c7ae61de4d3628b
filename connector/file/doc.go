// Package file reads and writes lines, JSON Lines and CSV, in folders and in S3 buckets, exactly once.
// Package parquet adds Parquet. docs/guides/files.md is the guide, and this comment has the rarer cases.
//
// # Reading
//
//   - With neither [Watch] nor [Follow], a file is read up to the size that it was listed with. If it is edited
//     meanwhile, or grows before it is opened, the job restarts and checks it.
//   - When a file's size, date or inode has changed, all that was read of it is read again and checked. A position that
//     the first release stored has a checksum of only the 256 bytes before it, and of all that is read from there on.
//   - After a restore, a file that is compressed or not UTF-8 is decoded from its start up to the position.
//     A zstd window may have 128 MiB.
//   - With event time and more than 64 files, a subtask opens each twice: first for one record, to learn its time.
//     If more than 64 files cover the same time, the windows of that time stay open until the last is read.
//   - A quoted CSV cell that runs past [MaxLineBytes] makes the rest of its file unreadable.
//   - Where other files can take the same name, a reject's position ends in a mark such as @5f0c21aa, so that a
//     skip covers only this file's line.
//   - Watch and Follow list the whole path each time, and Follow does so on every subtask. After it has found new files,
//     Watch with event time lists once more. A file is in the job's state until it has been gone for 24 hours, and is
//     new if it comes back after that.
//
// # Watch
//
//   - Working names end in .tmp, .part, .partial, .filepart, .crdownload or .inprogress. A file of any name that
//     goes away unread, within 2 s of its last change, is taken for a tool's working file.
//   - A file that has another local file renamed over it counts as deleted and come back. In S3 a listing must have missed it.
//   - A second link to a file, or an object with another object's ETag, is read after 5 s. If the other has
//     gone by then, the file was moved, and is not read again.
//   - A copy can change the ETag of a multipart or KMS-encrypted object. So in S3, give an upload a name that
//     is left out or is a working name.
//   - An upload that stalls under any other name, and is then sent again under a new one, is two files.
//     The rows that both have come twice.
//
// # Follow
//
//   - One source follows up to 4,096 files. It checks all that was read when it opens a file, and when a file is
//     touched without growing. As a file grows, it checks the last 256 bytes.
//   - When a deleted file has been read to its end, the job takes a checkpoint at once. If the worker crashes first, a
//     note on its host shows whether any line is lost. A file that goes while no worker has it open fails the job.
//   - A file that has been out of the path and quiet for a minute is closed. For 24 hours its folder is searched once a
//     minute, and the file is read on if it has grown. That needs times of birth, which Linux keeps on most local file systems.
//
// # Writing
//
//   - A subtask keeps 32 files open, and opens any others for each write. A folder from [ByFolder] may have 512 bytes.
//   - Each subtask keeps an empty, hidden receipt, which shows what it has committed and that hosts share the folder.
//   - The hidden files of earlier attempts are also looked for once a minute, since a paused worker can wake and leave more.
//   - A refused delete holds nothing up, and a job finishes after 30 s of refusals. A TaskManager that is down when a job
//     is deleted removes that job's hidden files when it joins the same leader.
//   - A job that is run by hand, or by `weir run` with no --data, removes its hidden files as it exits, unless it is killed.
//   - If a job stops within a commit to S3 and stays down for a day, a missing file may have been taken by a
//     reader or dropped by the bucket. The job then fails, and says what to do in each case.
package file
