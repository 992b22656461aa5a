within FmuLoop;
package Interfaces "Connectors"
end Interfaces;
