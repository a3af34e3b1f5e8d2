import com.google.gson.JsonObject
import com.google.gson.JsonParser
import java.nio.file.Files
import java.nio.file.Path
import java.util.concurrent.CancellationException
import qupath.lib.io.PathIO
import qupath.lib.projects.Project
import qupath.lib.projects.ProjectImageEntry

/** Runs zsmil on an open project and loads its results, with QuPath as the only writer. Needs no window. */
class ZsmilBridge {
    final String program
    final Project project
    /** Returns the images that are open in viewers. They are changed in memory, and the user saves them. */
    final Closure<List<ImageData>> openImages
    Closure onLine = { String line -> println line }
    /** Saving a project that QuPath has closed and opened again would undo what the user did since. */
    Closure<Boolean> isStillOpen = { true }

    private volatile Process process
    private volatile boolean cancelled

    ZsmilBridge(String program, Project project, Closure<List<ImageData>> openImages) {
        this.program = program
        this.project = project
        this.openImages = openImages
    }

    Path getOut() { project.path.resolveSibling('zsmil') }

    /** Returns the options for what the user typed. Double quotes keep words together, and no shell is involved. */
    static List<String> options(String task, String encoder, String more) {
        return (task ? ['--task', task] : []) + (encoder ? ['--encoder', encoder] : []) +
                more.findAll(/(?:"[^"]*"|[^\s"])+/)*.replace('"', '')
    }

    /** Trains on every labelled image, and calls `only`, or all if that is null. Returns what the user should know. */
    List<String> run(List<String> options, ProjectImageEntry only) {
        if (!new File(program).canExecute())
            throw new IOException("zsmil is no longer at ${program}. Run `zsmil install-script` on this project again.")
        Path exports = Files.createTempDirectory('zsmil-')
        try {
            project.syncChanges()
            List<String> command = [program, 'run', project.path.toString(), '--no-qupath', '--out', out.toString()]
            if (exportAnnotations(exports))
                command += ['--annotations', exports.toString()]
            if (only != null)
                command += ['--only', alias(only)]
            List<String> lines = execute(command + options)
            return load(out) + ['  Failed: ', 'Head: ', 'Calls: ', 'Warning: '].collectMany { String start ->
                lines.findAll { it.startsWith(start) }
            }
        } finally {
            exports.toFile().deleteDir()
        }
    }

    void cancel() {
        cancelled = true
        process?.descendants()?.forEach { it.destroy() }
        process?.destroy()
    }

    /** Loads the calls and heatmaps in a working folder. Returns what the user should know. */
    List<String> load(Path folder) {
        Path file = folder.resolve('qupath.json')
        if (!Files.exists(file) || !Files.exists(folder.resolve('predictions.csv')))
            throw new IOException("${folder} holds no finished results for a project. Run zsmil first.")
        JsonObject manifest = JsonParser.parseString(Files.readString(file)).asJsonObject
        if (manifest.get('format_version').asInt > 1)
            throw new IOException('These results are from a newer zsmil. Run `zsmil install-script` with that one.')
        String prefix = manifest.get('prefix').asString
        Map<String, JsonObject> records = [:]
        manifest.getAsJsonArray('images').each { records[it.asJsonObject.get('entry').asString] = it.asJsonObject }
        return forEach(project.imageList.findAll { records.containsKey(it.getID()) }, 'Loading') { entry ->
            JsonObject record = records[entry.getID()]
            checkIsOf(entry, record)
            String earlier = entry.metadata.get(prefix + 'head')
            boolean failed = record.getAsJsonObject('metadata').has(prefix + 'error')
            if (!record.get('heatmap').jsonNull) {
                List tiles = readTiles(record, folder)
                change(entry) { ImageData image -> ZsmilHeatmaps.replace(image, tiles, record.get('key').asString) }
            } else if ((entry.hasImageData() || opened(entry)) && (failed || earlier && earlier != manifest.get('head').asString)) {
                change(entry) { ImageData image -> ZsmilHeatmaps.remove(image, failed ? '' : earlier) }
            }
            entry.metadata.keySet().removeIf { it.startsWith(prefix) }
            record.getAsJsonObject('metadata').entrySet().each { entry.metadata.put(it.key, it.value.asString) }
        }
    }

    /** Removes our tiles from these images. Their calls stay. */
    List<String> removeHeatmaps(List<ProjectImageEntry> entries) {
        return forEach(entries.findAll { it.hasImageData() || opened(it) }, 'Removing from') { entry ->
            change(entry) { ImageData image -> ZsmilHeatmaps.remove(image, '') }
        }
    }

    ImageData opened(ProjectImageEntry entry) {
        return openImages.call().find { it != null && project.getEntry(it) == entry }
    }

    /** zsmil knows every image by this name too, which is unique and fit for a file. */
    private static String alias(ProjectImageEntry entry) { "zsmil-entry-${entry.getID()}".toString() }

    private int exportAnnotations(Path folder) {
        int count = 0
        for (ProjectImageEntry entry : project.imageList) {
            stopIfCancelled()
            onLine("Reading the annotations of ${entry.imageName}".toString())
            ImageData image = opened(entry)
            def saved = entry.serverBuilder.metadata.orElse(null)?.pixelCalibration
            if (image != null && saved != null && saved != image.serverMetadata.pixelCalibration)
                throw new IOException("Save ${entry.imageName} first: its pixel size has changed.")
            if (image == null && (!entry.hasImageData() || isDamaged(entry)))
                continue  // zsmil reports damaged data itself
            def hierarchy = image?.hierarchy ?: entry.readHierarchy()
            def annotations = hierarchy.annotationObjects.toList() + (hierarchy.getTMAGrid()?.getTMACoreList() ?: [])
            PathIO.exportObjectsAsGeoJSON(folder.resolve(alias(entry) + '.geojson'), annotations,
                    PathIO.GeoJsonExportOptions.FEATURE_COLLECTION)
            count++
        }
        return count
    }

    private List<String> execute(List<String> command) {
        Path manifest = out.resolve('qupath.json')
        def before = Files.exists(manifest) ? Files.getLastModifiedTime(manifest) : null
        ProcessBuilder builder = new ProcessBuilder(command*.toString()).redirectErrorStream(true)
        builder.directory(project.path.parent.toFile())
        builder.environment().putAll([PYTHONIOENCODING: 'utf-8', ZSMIL_PROGRESS_SECONDS: '1'])
        List<String> lines = []
        process = builder.start()
        try {
            stopIfCancelled()
            process.inputStream.eachLine('UTF-8') { String line ->
                lines << line
                onLine(line)
            }
            process.waitFor()
        } catch (IOException error) {
            stopIfCancelled()
            throw error
        } finally {
            process.destroy()
        }
        stopIfCancelled()
        // Status 1 also stands for a run that broke off, whose folder may hold an earlier run's results.
        if (process.exitValue() > 1 || !Files.exists(manifest) || Files.getLastModifiedTime(manifest) == before)
            throw new IOException((lines.findAll { it.startsWith('Warning: ') }.take(8) + lines.takeRight(1)).join('\n\n'))
        return lines
    }

    private static void checkIsOf(ProjectImageEntry entry, JsonObject record) {
        def now = entry.serverBuilder.metadata.orElse(null)
        Map<String, Number> sizes = now == null ? [:] :
                [width: now.width, height: now.height, pixel_width: now.pixelCalibration.pixelWidth]
        boolean sameSizes = sizes.every { key, size -> record.get(key).jsonNull || record.get(key).asDouble == size as double }
        if (!sameSizes || !entry.getURIs().any { it.path?.endsWith('/' + record.get('file').asString) })
            throw new IOException('the results are of another file, size or pixel size. Run zsmil again.')
    }

    private static List readTiles(JsonObject record, Path folder) {
        Path file = folder.resolve(record.get('heatmap').asString)
        String opening = Files.exists(file) ? file.toFile().withInputStream { new String(it.readNBytes(200), 'UTF-8') } : ''
        if (!opening.contains(record.get('key').asString))
            throw new IOException("${file} is missing or from another run. Run zsmil again.")
        return PathIO.readObjects(file)
    }

    private void change(ProjectImageEntry entry, Closure<Boolean> edit) {
        ImageData image = opened(entry)
        if (image != null) {
            edit(image)
            return
        }
        // QuPath takes damaged data for empty data, and saving that would lose what can still be rescued.
        if (isDamaged(entry))
            throw new IOException('its data.qpdata is damaged or from another QuPath, and was left as it is.')
        Path data = entry.entryPath.resolve('data.qpdata')
        image = entry.hasImageData() ? PathIO.readImageData(data, entry.serverBuilder) : entry.readImageData()
        if (edit(image))
            entry.saveImageData(image)
    }

    private static boolean isDamaged(ProjectImageEntry entry) {
        File data = entry.entryPath.resolve('data.qpdata').toFile()
        if (!data.exists())
            return new File(data.path + '.bkp').exists()
        // QuPath only logs a class that it lacks, and goes on without the objects. So the file is read to its end here.
        try {
            data.withInputStream { stream ->
                ObjectInputStream objects = PathIO.createObjectInputStream(stream)
                objects.readUTF()
                while (!'EOF'.equals(objects.readObject())) {
                }
            }
            return false
        } catch (IOException | ClassNotFoundException ignored) {
            return true
        }
    }

    /** Does something to each image. One that fails is noted, and the others go on. */
    private List<String> forEach(List<ProjectImageEntry> entries, String doing, Closure action) {
        if (!isStillOpen.call())
            throw new IOException('The project was closed meanwhile. Open it, and choose "Load results made elsewhere".')
        List<String> notes = []
        try {
            for (ProjectImageEntry entry : entries) {
                stopIfCancelled()
                onLine("${doing} ${entry.imageName}".toString())
                try {
                    action(entry)
                } catch (IOException error) {
                    notes << "${entry.imageName}: ${error.message}".toString()
                }
            }
        } finally {
            project.syncChanges()
        }
        return notes ? ["${notes.size()} of ${entries.size()} images were left as they were:".toString()] + notes : notes
    }

    private void stopIfCancelled() {
        if (cancelled)
            throw new CancellationException()
    }
}
