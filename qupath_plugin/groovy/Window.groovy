import qupath.lib.plugins.parameters.ParameterList

/** The dialogs. Desktop classes are found by name, so that this file also compiles where there is no desktop. */
class ZsmilWindow {
    static final String ALL = 'Run on all images', THIS = 'Run on this image', LOAD = 'Load results made elsewhere',
            REMOVE_THIS = 'Remove the heatmap of this image', REMOVE_ALL = 'Remove all heatmaps'

    static void show(String program, Closure log) {
        def qupath = type('qupath.lib.gui.QuPathGUI').getInstance()
        def dialogs = type('qupath.fx.dialogs.Dialogs')
        Project project = qupath.getProject()
        if (project == null) {
            dialogs.showErrorMessage('zsmil', 'Open a project first.')
            return
        }
        def saved = java.util.prefs.Preferences.userRoot().node("zsmil/${project.path.toString().hashCode()}")
        ParameterList asked = new ParameterList()
                .addChoiceParameter('action', 'Action', ALL, [ALL, THIS, LOAD, REMOVE_THIS, REMOVE_ALL])
                .addStringParameter('task', 'Task', saved.get('task', ''),
                        'A built-in task, such as nsclc, or a task file. If empty, your labels name the classes.')
                .addStringParameter('encoder', 'Encoder', saved.get('encoder', ''),
                        'A name such as conch, or local-dir:PATH. If empty, the one used before, or keep.')
                .addStringParameter('more', 'More options', saved.get('more', ''), 'For example: --map "Fat=background"')
        if (!type('qupath.lib.gui.tools.GuiTools').showParameterDialog('zsmil', asked))
            return
        def (task, encoder, more) = ['task', 'encoder', 'more'].collect { String key ->
            asked.getStringParameterValue(key).trim().tap { saved.put(key, it) }
        }
        String action = asked.getChoiceParameterValue('action')
        ProjectImageEntry current = qupath.getImageData() == null ? null : project.getEntry(qupath.getImageData())
        if (current == null && action in [THIS, REMOVE_THIS]) {
            dialogs.showErrorMessage('zsmil', 'Open an image of the project first.')
            return
        }
        ZsmilBridge bridge = new ZsmilBridge(program, project, { qupath.getAllViewers()*.getImageData() })
        bridge.isStillOpen = { qupath.getProject().is(project) }
        try {
            List<String> notes = withProgress(bridge, qupath.getStage(), log) {
                if (action == LOAD)
                    return bridge.load(bridge.out)
                if (action in [REMOVE_THIS, REMOVE_ALL])
                    return bridge.removeHeatmaps(action == REMOVE_ALL ? project.imageList : [current])
                return bridge.run(ZsmilBridge.options(task, encoder, more), action == THIS ? current : null)
            }
            notes.each(log)
            List<String> rest = notes.size() > 12 ? ["The other ${notes.size() - 12} notes are in the script's console."] : []
            dialogs.showPlainMessage('zsmil', (notes.take(12) + rest + 'Save the open images to keep the change.').join('\n\n'))
        } catch (CancellationException ignored) {
            dialogs.showInfoNotification('zsmil', 'Stopped. The next run carries on from here.')
        } catch (IOException error) {
            dialogs.showErrorMessage('zsmil', error.message)
        } finally {
            later { qupath.refreshProject() }
        }
    }

    /** Shows the latest line of output, and Cancel, while the work runs. */
    private static List<String> withProgress(ZsmilBridge bridge, owner, Closure log, Closure<List<String>> work) {
        def alert = null
        later {
            alert = type('javafx.scene.control.Alert').newInstance(type('javafx.scene.control.Alert$AlertType').NONE)
            alert.initOwner(owner)
            alert.initModality(type('javafx.stage.Modality').NONE)
            alert.setTitle('zsmil')
            alert.getDialogPane().setPrefSize(520, 160)
            alert.getButtonTypes().add(type('javafx.scene.control.ButtonType').CANCEL)
            alert.setOnHidden { bridge.cancel() }
            alert.show()
        }
        bridge.onLine = { String line ->
            log(line)
            later { alert.setContentText(line) }
        }
        try {
            return work()
        } finally {
            later { alert.close() }
        }
    }

    private static void later(Runnable action) { type('javafx.application.Platform').runLater(action) }

    private static Class type(String name) { Class.forName(name) }
}
